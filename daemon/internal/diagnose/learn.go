package diagnose

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/event"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/resolve"
	"skilld/internal/needs/names"
	"skilld/policy"
	"skilld/sandbox"
)

// Learn writes, as configuration, what a run asked for and was refused. The run must still
// hold its sandbox. All that a script chose is quoted or in a comment, so it stays text.
func Learn(r *event.Report, spec *resolve.Spec, s *provision.Sandbox) string {
	e := &ending{Report: r, spec: spec, sandbox: s, output: lastError(string(r.Stderr))}
	var granted, d entryDraft
	e.learnHosts(&granted)
	e.learnRules(&granted)
	e.learnMounts(&granted)
	e.learnLimits(&granted)
	if granted.hasKeys() && e.Command != "" && e.Skill != nil {
		d.key("commands: true")
	}
	d = append(d, granted...)
	if e.Outcome.Status == sandbox.Failed {
		e.learnPackages(&d)
		e.learnSecret(&d)
	}
	return r.Secrets.String(e.heading(d) + d.under(e.place()))
}

func (e *ending) heading(d entryDraft) string {
	switch passed := e.Outcome.Status == sandbox.OK; {
	case passed && len(d) == 0:
		return "# The run passed, and needs nothing more.\n"
	case passed:
		return "# The run passed, but was refused the following. Nothing has been granted.\n"
	case len(d) == 0:
		return "# The run failed, but was not seen to lack a host, path, limit or package.\n"
	}
	return "# The run lacked the following. Nothing has been granted: add what you trust it with.\n" +
		"# It may ask for more once it gets further.\n"
}

// place returns the keys that lead to the run's most specific level.
func (e *ending) place() (keys []string) {
	if caller := e.spec.Caller; slices.Contains(caller.Snapshot.Config.Profiles(), caller.Identity.Profile) {
		keys = []string{"profiles", caller.Identity.Profile}
	}
	if e.Skill != nil {
		keys = append(keys, "skills", config.KeyOf(e.Skill.ID()))
	}
	return keys
}

func (e *ending) learnHosts(d *entryDraft) {
	var hosts []string
	installer, packages := e.failedInstall()
	prepares := len(packages) > 0 && e.Outcome.Status == sandbox.Failed && !e.reachedIndex()
	for _, denial := range e.Traffic.Denials {
		if prepares && strings.Contains(denial.Target, map[string]string{manifest.Pip: "pypi", manifest.NPM: "npm"}[installer]) {
			d.comment("It was refused %q, which it does not need once its packages are prepared.", denial.Target)
		} else if grant, err := proxy.ParseGrant(denial.Target); err == nil && denial.Cause == proxy.NotGranted && !strings.Contains(denial.Target, "*") {
			hosts = append(hosts, grant.String())
		} else {
			d.comment("The connection to %q was refused: %s.", denial.Target, denial.Cause)
		}
	}
	if e.Unrouted != nil && len(e.Traffic.Denials) == 0 && e.Outcome.Status != sandbox.OK && noRoute().MatchString(e.output) {
		d.comment("It tried the network without the proxy in $HTTPS_PROXY, so on this host no grant would help it.")
	}
	if port := captured(loopbackRefused().FindStringSubmatch(e.output)); port != "" && e.Outcome.Status != sandbox.OK {
		d.comment("Nothing listened on its own port %s. A server of the host is granted as 127.0.0.1:%[1]s.", port)
	}
	if len(hosts) == 0 {
		return
	}
	// The key replaces the whole of the skill's network, which need not be the one that a command had.
	had, replaced := e.spec.Settings.Network, e.spec.Settings.Network
	if e.Skill != nil {
		replaced = e.spec.Caller.Settings(e.Skill).Network
	}
	if len(had.Allow)+len(replaced.Allow) > 0 {
		d.comment("This list replaces the present one: keep what its other runs need.")
	}
	for _, used := range e.Traffic.Connections {
		hosts = append(hosts, used.Target)
	}
	kept := ""
	if file := cmp.Or(replaced.CAFile, had.CAFile); file != "" {
		kept = fmt.Sprintf(", ca_file: %q", file)
		if had.CAFile != "" && had.CAFile != file {
			d.comment("This run trusted %q: its hosts may need those authorities in ca_file too.", had.CAFile)
		}
	}
	if had.Ask || replaced.Ask {
		kept += ", ask: true"
	}
	d.key("network: {allow: %s%s}", flowList(hosts), kept)
}

var patternCharacter = regex(`[*?\[\]{}\\]`)

// maxLearned bounds the paths that a run's output can bring into an entry.
const maxLearned = 100

func (e *ending) learnRules(d *entryDraft) {
	refused := map[policy.Operation][]string{}
	for _, denial := range e.Result.Denials {
		refused[policy.Operation(denial.Operation)] = append(refused[policy.Operation(denial.Operation)], denial.Path)
	}
	// A plain mount reports nothing, so there the script's own errors must tell.
	for op, pattern := range map[policy.Operation]*regexp.Regexp{policy.Read: notPermitted(), policy.Write: readOnly()} {
		for _, match := range pattern.FindAllStringSubmatch(string(e.Stderr), maxLearned) {
			if x, err := e.Plan.Explain(op, absolute(e.dirs()[0], captured(match))); err == nil && !x.Allowed && !x.Gate && x.Mount != "" {
				refused[op] = append(refused[op], x.Path)
			}
		}
	}
	var rules []string
	for _, op := range []policy.Operation{policy.Read, policy.Write} {
		var paths []string
		for _, name := range sortedSet(refused[op]) {
			x, err := e.Plan.Explain(op, name)
			if err != nil || x.Allowed {
				continue
			}
			// No entry overrules a mount's mode, a protected path or the skill's own allowed-tools, which has no line.
			if by := e.spec.Layout.Rules.Decide(op, x.Path).By; by.Rule == nil || by.Rule.Line == 0 || x.Cause != by.String() {
				d.comment("No rule can let it %s %q: %s.", op, x.Path, x.Cause)
			} else {
				paths = append(paths, patternCharacter().ReplaceAllString(x.Path, `\$0`))
			}
		}
		if len(paths) > 0 {
			rules = append(rules, fmt.Sprintf("{operations: [%s], paths: %s, mode: allow}", op, flowList(paths)))
		}
	}
	d.list("permissions", rules)
}

// learnMounts mounts the host's files among the arguments, which only the operator can give.
func (e *ending) learnMounts(d *entryDraft) {
	if e.Outcome.Status == sandbox.OK {
		return
	}
	var mounts []string
	for _, name := range e.Unmounted {
		if host, err := filepath.Abs(name); err == nil && host != "/" {
			mounts = append(mounts, fmt.Sprintf("{host_path: %q, container_path: %q}", host, "/mnt/host"+host))
		}
	}
	d.list("mounts", mounts)
}

// learnSecret leaves the line commented out, since only the operator knows where the value is.
func (e *ending) learnSecret(d *entryDraft) {
	name := captured(noVariable().FindStringSubmatch(e.output))
	if e.Command == "" && names.Secret(name) && e.Env[name] == "" && e.Secrets.Env[name] == "" {
		d.comment("secrets: {%s: {env: %[1]s}}", name)
	}
}

func (e *ending) learnLimits(d *entryDraft) {
	var limits []string
	now, allowed := e.Limits, e.spec.Settings.Limits
	flags := e.spec.Caller.Snapshot.Config.Overrides.Limits
	byFlag := map[string]bool{"timeout": flags.Timeout != 0, "memory": flags.Memory != 0, "disk": flags.Disk != 0, "pids": flags.PIDs != 0}
	hit := func(key string, atEntry bool, doubled any) {
		if atEntry && byFlag[key] {
			d.comment("It reached the limit of the flag --%s, which no entry overrules.", key)
		} else if atEntry {
			limits = append(limits, fmt.Sprintf("%s: %v", key, doubled))
		} else {
			d.comment("It reached its limit of %s. %s", key, e.raise(key))
		}
	}
	switch e.Outcome.Status {
	case sandbox.Timeout:
		hit("timeout", now.Timeout == allowed.Timeout, 2*now.Timeout)
	case sandbox.OutOfMemory:
		hit("memory", now.Memory == allowed.Memory, size(2*now.Memory))
	case sandbox.DiskLimit:
		hit("disk", now.Disk == allowed.Disk, size(2*now.Disk))
	}
	if e.atProcessLimit() {
		hit("pids", now.PIDs == allowed.PIDs, 2*now.PIDs)
	}
	if e.Result.Truncated {
		hit("output", now.Output == allowed.Output, size(2*now.Output))
	}
	if len(limits) > 0 {
		d.comment("Twice the present limit: a run that is stopped cannot show how much it needs.")
		d.key("limits: {%s}", strings.Join(limits, ", "))
	}
}
