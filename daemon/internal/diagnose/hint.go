package diagnose

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/docker/go-units"

	"skilld/daemon/internal/event"
	"skilld/internal/text"
	"skilld/mounts"
	"skilld/policy"
	"skilld/sandbox"
	"skilld/skills"
)

// Hint says why a run ended as it did, and what to do, from the report of its RunEnd event.
func Hint(end event.Event) string {
	r := end.Report
	hints := limitHints(r.Outcome, r.Limits, r.Stderr, r.Result.Truncated)
	add := func(format string, args ...any) { hints = append(hints, fmt.Sprintf(format, args...)) }
	if missed := r.Missed.Hint(r.Outcome.Status != sandbox.OK); missed != "" {
		hints = append(hints, missed)
	}
	if len(r.Unmounted) > 0 {
		add("%q exists on the host, but is not mounted in the sandbox: give its folder with --dir, or pass it on stdin.", r.Unmounted[0])
	}
	if r.Missing != nil {
		add("The interpreter %s is missing from the image %s. The operator can install it there, or give the skill another image.",
			text.Printable(strings.Join(r.Missing.Programs, " or "), ""), end.Image)
	}
	if r.AtQuota && r.Outcome.Status == sandbox.DiskLimit {
		add("That was all the room within the workspace's quota (workspaces.quota); delete files from it.")
	}
	if r.AtCgroup && r.Outcome.Status == sandbox.OutOfMemory {
		add("That was all the room in skilld's own cgroup, whose limit the operator must raise first.")
	}
	if r.MoreFiles {
		add("There are more files in %s than are listed.", mounts.OutputsDir)
	}
	if r.MoreDenials {
		add("More operations were denied than are listed.")
	}
	hints = slices.Concat(hints, proxyHints(r), readOnlyHints(r.Stderr, r.Plan))
	if r.Outcome.Status != sandbox.OK {
		hints = slices.Concat(hints, stderrHints(r.Stderr), noRouteHints(r), packageHints(r), variableHints(r))
	}
	return r.Secrets.String(strings.Join(hints, " "))
}

// symptom is what programs print for a cause. $1 in the advice is the name
// that the pattern finds.
type symptom struct {
	pattern *regexp.Regexp
	advice  string
}

var symptoms = sync.OnceValue(func() []symptom {
	const install = " Nothing can be installed during a run; the operator can add it to the image."
	const prepare = " Nothing can be installed during a run; the operator prepares packages with `skilld images prepare`, and can name more in packages."
	return []symptom{
		{regexp.MustCompile(`\$'[^'\n]*\\r'`), "The script has Windows line ends (CRLF), which bash cannot read; save it with LF."},
		{regexp.MustCompile(`No module named '?([\w.]{1,100})`), "The Python module $1 is missing." + prepare + "pip."},
		{regexp.MustCompile(`Cannot find (?:module|package) ['"]([\w@][\w@./-]{0,100})['"]`), "The Node package $1 is missing." + prepare + "npm."},
		// As bash, dash, Python and Node say it. One group matches, and the rest are empty.
		{regexp.MustCompile(`(?m)([\w.+-]{1,100}): command not found$|: \d+: ([\w.+-]{1,100}): not found$|` +
			`in _execute_child\n(?:.*\n){1,3}FileNotFoundError: [^:\n]*: '([\w./+-]{1,100})'|spawn(?:Sync)? ([\w./+-]{1,100}) ENOENT`),
			"The program $1$2$3$4 is missing." + install},
		{regexp.MustCompile(`(?m)env: \W?([\w.+-]{1,100})\W?: No such file`), "The interpreter $1 is missing." + install},
		{regexp.MustCompile(`Unknown file extension "\.[cm]?ts"|(?m)\.[cm]?ts:\d+\n.*\n.*\n\nSyntaxError: .*\n +at (?:wrapSafe|internalCompileFunction|Object\.compileFunction) `),
			"This Node cannot run TypeScript. The operator can add tsx to packages.npm, or use an image with bun or Node 22.18 or later."},
	}
})

// stderrHints names the causes that a failed script's own messages show.
func stderrHints(stderr []byte) (hints []string) {
	if len(stderr) == 0 {
		return nil
	}
	for _, s := range symptoms() {
		if match := s.pattern.FindSubmatchIndex(stderr); match != nil {
			hints = append(hints, string(s.pattern.Expand(nil, []byte(s.advice), stderr, match)))
		}
	}
	return hints
}

// readOnlyHints is for runs that end well too: scripts tend to carry on from it.
func readOnlyHints(stderr []byte, plan *mounts.Plan) []string {
	if !bytes.Contains(bytes.ToLower(stderr), []byte("read-only file system")) {
		return nil
	}
	const tried = "The script tried to write to a read-only path: skills, the image and some mounts cannot be changed. "
	if causes := plan.ReadOnlyCauses(); len(causes) > 0 {
		return []string{tried + strings.Join(causes, "; ") + ". /tmp is writable."}
	}
	return []string{tried + "Write to the workspace (" + mounts.WorkspaceDir + "), " + mounts.OutputsDir + " or /tmp instead."}
}

// limitHints names the limits that a run hit.
func limitHints(result sandbox.Result, limits policy.Limits, stderr []byte, truncated bool) (hints []string) {
	add := func(key, format string, value any) {
		hints = append(hints, fmt.Sprintf(format, value)+" The operator's key is limits."+key+".")
	}
	size := func(bytes int64) string { return units.BytesSize(float64(bytes)) }
	switch result.Status {
	case sandbox.Timeout:
		add("timeout", "The run was ended at its timeout of %v.", limits.Timeout)
	case sandbox.OutOfMemory:
		add("memory", "The run was ended at its memory limit of %s.", size(limits.Memory))
	case sandbox.DiskLimit:
		add("disk", "The run wrote more than its disk limit of %s.", size(limits.Disk))
	}
	// A watchdog sees the process limit only while the script stays at it.
	cannotFork := result.Usage.EnforcedBy == "watchdog" && result.Status != sandbox.OK &&
		(strings.Contains(string(stderr), "Resource temporarily unavailable") || strings.Contains(string(stderr), "can't start new thread"))
	if result.HitPIDs || cannotFork {
		add("pids", "The run reached its limit of %d processes and threads.", limits.PIDs)
	}
	if truncated {
		add("output", "Output past the limit of %s was cut from the middle; write long output to a file.", size(limits.Output))
	}
	return hints
}

func packageHints(r *event.Report) (hints []string) {
	if r.BadManifest != nil {
		hints = append(hints, fmt.Sprintf("Note that %v.", r.BadManifest))
	}
	for _, m := range r.Unprepared {
		hints = append(hints, fmt.Sprintf("The %s packages of %s are not prepared; the operator can run %s.", m.Installer, strings.Join(m.From, ", "), prepareCommand(r.Skill)))
	}
	return hints
}

func prepareCommand(skill *skills.Skill) string {
	if skill == nil {
		return "`skilld images prepare`"
	}
	return "`skilld images prepare " + text.ShellWord(skill.ID()) + "`"
}
