package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"skilld/internal/subpath"
	"skilld/mounts"
	"skilld/policy"
	"skilld/sandbox"
	"skilld/skills"
)

// errnoPattern captures the path in an error of the system, as each runtime words it.
func errnoPattern(code, message string, more ...string) func() *regexp.Regexp {
	const quoted = `['‘"` + "`" + `]([^'’"\n]+)['’"]`
	message = "(?i:" + message + ")"
	return regex(append(more,
		`\[Errno \d+\] `+message+`: `+quoted,                                 // Python
		code+`: `+message+`, \w+ `+quoted,                                    // Node and bun
		quoted+`(?: for \w+)?: (?:\[Errno \d+\] )?`+message,                  // coreutils, ImageMagick, Python's own start
		`Exception: ([^:\n]+) \(`+message+`\)$`,                              // Java
		`: ([^:\n]+): \w+: [a-z ]+ \(`+message+`\)$`,                         // pandoc
		`(?:^|: )(?:cannot \w+ |open |mkdir |stat )?([^:\n'’"]+): `+message+`$`, // shells, git, Go and ffmpeg
	)...)
}

var (
	readOnly = errnoPattern("EROFS", "read-only file system", `impl_store <file://([^>\n]+)> failed`)
	noFile   = errnoPattern("ENOENT", "no such file or directory", `: \d+: (?:cannot open (\S+): No such file|can't cd to (.+)|cannot create (\S+): Directory nonexistent)$`)
)

// readOnly explains a write that failed, if the path is one that cannot be written.
func (e *ending) readOnly(name string) string {
	dirs := e.dirs()[:1]
	if e.Command == "" && e.Outcome.Status != sandbox.OK {
		dirs = append(dirs, e.Skill.ContainerDir) // a script may have gone there
	}
	for _, target := range within(dirs, name) {
		// Programs try to tune the kernel, and do without.
		if subpath.Within(target, "/proc") || subpath.Within(target, "/sys") {
			continue
		}
		x, err := e.Plan.Explain(policy.Write, target)
		if err != nil || x.Allowed {
			continue
		}
		cause, instead := "the image cannot be changed", "Write to the workspace ("+mounts.WorkspaceDir+"), "+mounts.OutputsDir+" or /tmp instead."
		if subpath.Within(x.Path, e.spec.Layout.SkillsPath) {
			cause = "skills cannot be changed"
		} else if x.Mount != "" {
			cause = x.Cause
		}
		if causes := e.Plan.ReadOnlyCauses(); len(causes) > 0 {
			instead = strings.Join(causes, "; ") + ". /tmp is writable."
		}
		return fmt.Sprintf("%.200q is read-only: %s. %s", name, cause, instead)
	}
	return ""
}

var (
	windowsPath = regex(`(?:^|/)[A-Za-z]:\\`)
	// personal matches the folders in which a user's own machine has files and skills.
	personal = regex(`^` + sandbox.Home + `/(?:Desktop|Documents|Downloads|\.\w+/(?:skills|plugins))(?:/|$)`)
	// system matches the folders of an image, in which programs look for much that is not there.
	system = regex(`^/(?:bin|dev|etc|lib\w*|opt|proc|run|sbin|sys|usr|var/(?:cache|lib|log|run))(?:/|$)`)
)

// missingFile says where a file is that the script looked for elsewhere, or that its
// place is not in the sandbox. A name that is merely wrong needs no hint.
func (e *ending) missingFile(name string) string { return e.misplaced(name, e.dirs(), "") }

// misplaced is missingFile for a name that starts in one of the folders, and may lack one of the endings.
func (e *ending) misplaced(name string, dirs []string, endings ...string) string {
	if len(e.Unmounted) > 0 || slices.ContainsFunc(within(dirs[:1], withEndings(name, endings)...), func(name string) bool { return !e.absent(name) }) {
		return ""
	}
	target := absolute(dirs[0], name)
	if places := e.placesOf(target, dirs[0], endings); len(places) > 0 {
		advice := "Use that path."
		if e.Command == "" && !slices.Contains(e.spec.Record.Args, name) {
			// The script has the path built in.
			if advice = ""; !path.IsAbs(name) && places[0] == path.Join(e.Skill.ContainerDir, name) {
				advice = "Start the script in its skill's folder, with cwd."
			}
		}
		return strings.TrimSpace(fmt.Sprintf("There is no %.200q, but there is %s. %s", target, quoteAll(places, " and "), advice))
	}
	_, mounted := e.Plan.HostPath(target)
	switch {
	case subpath.Within(target, e.spec.Layout.SkillsPath) && !mounted:
		return fmt.Sprintf("%.200q is outside the folders of the skills that this run may use, and what lies around a skill on the host is not mounted. "+
			"A file that a skill needs belongs in its folder.", target)
	case windowsPath().MatchString(name) || personal().MatchString(target) || !mounted && !system().MatchString(target):
		return fmt.Sprintf("%.200q is not in the sandbox, which has none of the host's own folders. Files are in %s and %s, results go in %s, and skills are in %s.",
			name, mounts.WorkspaceDir, mounts.UploadsDir, mounts.OutputsDir, e.spec.Layout.SkillsPath)
	}
	return ""
}

func withEndings(name string, endings []string) (names []string) {
	for _, ending := range endings {
		names = append(names, name+ending)
	}
	return names
}

var scriptName = regex(`\.(?:py|sh|[cm]?[jt]s)$`)

// placesOf returns the files that an absent path may have meant. The script was in dir.
func (e *ending) placesOf(target, dir string, endings []string) []string {
	found := func(names ...string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return name == "" })
	}
	if host := e.spec.Caller.Dir; host != "" && subpath.Within(target, host) {
		return found(e.firstOf(withEndings(mounts.WorkspaceDir+target[len(host):], endings)...))
	}
	// Another tool's path to a skill, as in ~/.claude/skills/NAME/scripts/x.py.
	for _, skill := range e.spec.View.Skills {
		for _, name := range []string{path.Base(skill.Folder), skill.Name} {
			before, rest, ok := strings.Cut(target+"/", "/"+name+"/")
			if ok && skill.Enabled && (rest != "" || strings.Contains(before, "skills")) {
				if place := e.inSkill(skill, withEndings(path.Clean(rest), endings)...); place != "" {
					return found(place)
				}
			}
		}
	}
	userDirs := []string{mounts.WorkspaceDir, mounts.UploadsDir, mounts.OutputsDir}
	name, relative := strings.CutPrefix(target, dir+"/")
	if !relative {
		if system().MatchString(target) {
			return nil
		}
		return found(e.firstOf(within(userDirs, path.Base(target))...))
	}
	if place := e.firstOf(within(userDirs, name)...); place != "" {
		return found(place)
	}
	// Many skills have a README.md or a requirements.txt, and none of those is meant.
	names := slices.DeleteFunc(withEndings(name, endings), func(name string) bool { return !strings.Contains(name, "/") && !scriptName().MatchString(name) })
	names = append(names, within([]string{"scripts"}, names...)...)
	if e.Skill != nil {
		if place := e.inSkill(e.Skill, append(names, name)...); place != "" || e.Command == "" {
			return found(place)
		}
	}
	var places []string
	for _, skill := range e.otherSkills(func(skill *skills.Skill) bool { return e.inSkill(skill, names...) != "" }) {
		places = append(places, e.inSkill(skill, names...))
	}
	return places
}

func quoteAll(names []string, separator string) string {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, fmt.Sprintf("%.200q", name))
	}
	return strings.Join(quoted, separator)
}

// carriageReturn captures a file only where the error does not show the CR itself.
var carriageReturn = regex(
	`^[^:\n]+: (?:-c: )?(?:line )?\d+: .*(?:\$'[^'\n]*\\r'|\r(?:: |'))`, `^\S*env: \W?[\w.+-]+\\r\W?: No such file`, `\^M: bad interpreter`,
	`^([^:\n]+): (?:-c: )?(?:line )?\d+: [Ss]yntax error: (?:unexpected end of file|end of file unexpected|word unexpected)`, `^[^:\n]+: \d+: set: Illegal option -\r?$()`)

const crlfHint = "The script has Windows line ends (CRLF), which a shell takes for part of each line. Save it with LF, as `sed -i 's/\\r$//' FILE` does."

func (e *ending) crlf(file string) string {
	if file == "" {
		return crlfHint
	}
	content := e.Command
	if file != "bash" {
		// A skill's own scripts run as if they had LF.
		if file = absolute(e.dirs()[0], file); subpath.Within(file, e.spec.Layout.SkillsPath) {
			return ""
		}
		content = e.read(file)
	}
	if strings.Contains(content, "\r\n") {
		return crlfHint
	}
	return ""
}

// shellSays starts a message of bash's or dash's own.
const shellSays = `^[^:\n]+: (?:line )?\d+: `

var (
	noProgram = regex(
		shellSays+`(?:exec: )?([^\s:]+): (?:command )?not found$`, `^bash: ([^\s:]+): command not found$`,
		`^(?:\S*/)?(?:timeout|nohup): failed to run command \W?([\w./+-]+)\W?: No such file`, `^xargs: (\S+): No such file`,
		`in _execute_child\nFileNotFoundError: [^:\n]*: '([^'\n]+)'`, `Error: spawn(?:Sync)? (\S+) ENOENT`,
		`^error: Executable not found in \$PATH: "(\S+)"`, `^bun: command not found: (\S+)`,
		`Cannot run program "(\S+)": error=2,`, `exec: "(\S+)": executable file not found`, `^(\w+) not found\. Please select a different --pdf-engine`)
	// noInterpreter captures a script, or else the interpreter that env looked for.
	noInterpreter = regex(shellSays+`(\S+): cannot execute: required file not found$`, `^[^:\n]+: (?:line \d+: )?(\S+): \S+: bad interpreter: No such file`,
		`^\S*env: \W?([\w.+-]{1,100})\W?: No such file`)
	notExecutable = regex(shellSays+`(\S*/\S+): Permission denied$`, `in _execute_child\nPermissionError: [^:\n]*: '([^'\n]+)'`, `Error: spawn(?:Sync)? (\S+) EACCES`)
	noBrowser     = regex(`^(?:\S+: )*[bB]rowserType\.launch\w*: Executable doesn't exist at `, `^Error: Could not find (?:Chrome|Chromium|chrome-headless-shell) \(`)
	programName   = regex(`\A[\w.+-]{1,100}\z`)
)

func (e *ending) missingProgram(name string) string {
	switch {
	case strings.Contains(name, "/"):
		return cmp.Or(e.missingFile(name), e.missingInterpreter(name))
	case slices.Contains([]string{"source", "[[", "declare", "shopt", "pushd", "function"}, name):
		return name + " is bash's, and sh ran this. Run it with bash."
	case !programName().MatchString(name) || e.onPath(name) != "":
		return ""
	// Python blames a missing cwd in the same words.
	case strings.Contains(e.output, "_execute_child") && regexp.MustCompile(`cwd *= *\W?`+regexp.QuoteMeta(name)).MatchString(string(e.Stderr)+e.source()):
		return ""
	case name == "sudo":
		return noRoot
	case slices.Contains([]string{"open", "xdg-open", "start", "osascript", "pbcopy", "pbpaste"}, name):
		return noDisplay
	}
	if file, err := e.sandbox.Stat(absolute(e.dirs()[0], name)); err == nil && file.Mode.IsRegular() {
		return fmt.Sprintf("%s is a file here, and not on PATH. Start it by its path, %.200q.", name, file.Path)
	}
	if scriptName().MatchString(name) {
		return e.missingFile(name)
	}
	missing := "The program " + name + " is missing. "
	if found := e.skillsWithPackage("", name, "bin/"+name, ".bin/"+name); len(found) > 0 {
		return missing + "A skill's packages have it. " + e.nameTheSkill(found)
	}
	if slices.ContainsFunc(e.Unprepared, asksFor(name)) {
		return missing + e.unprepared("")
	}
	return missing + "Use another, or have the operator add it to the image."
}

var shebang = regex(`\A#! *(/[\w./+-]{1,100})(.*\r$)?`)

func (e *ending) missingInterpreter(name string) string {
	if strings.Contains(name, "/") {
		match := shebang().FindStringSubmatch(e.read(absolute(e.dirs()[0], name)))
		if match != nil && match[2] != "" {
			return crlfHint
		} else if match == nil || !e.absent(match[1]) {
			return ""
		}
		if other := e.onPath(path.Base(match[1])); other != "" {
			return fmt.Sprintf("The interpreter %s is missing. Start the script with %s.", match[1], other)
		}
		name = match[1]
	} else if e.onPath(name) != "" {
		return ""
	}
	return "The interpreter " + name + " is missing. Use another, or have the operator add it to the image."
}

func (e *ending) notExecutable(name string) string {
	file, err := e.sandbox.Stat(absolute(e.dirs()[0], name))
	// A shell says the same of a file that it may not write.
	startedIt := e.Outcome.ExitCode == 126 || !strings.Contains(e.output, name+": Permission denied")
	if err != nil || !file.Mode.IsRegular() || file.Mode&0o111 != 0 || !startedIt {
		return ""
	}
	hint := fmt.Sprintf("%.200q is not executable. Put its interpreter, such as bash or python3, in front of it", name)
	if x, err := e.Plan.Explain(policy.Write, file.Path); err == nil && x.Allowed {
		hint += ", or run chmod +x on it"
	}
	return hint + "."
}

func (e *ending) missingBrowser(string) string {
	const missing = "The library's own browser is not installed. "
	if browser := e.onPath("chromium", "chromium-browser", "google-chrome"); browser != "" {
		return missing + "Launch the image's, with the executable path " + browser + " and the argument --no-sandbox."
	}
	return missing + "The operator can add Chromium to the image; then launch it by its executable path."
}
