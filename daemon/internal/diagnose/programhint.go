package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"skilld/daemon/internal/manifest"
	"skilld/internal/subpath"
	"skilld/policy"
)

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
		// The scripts of the run's own skill and plugin run as if they had LF.
		if file = absolute(e.dirs()[0], file); e.Skill != nil && subpath.Within(file, cmp.Or(e.Skill.Plugin, e.Skill.ContainerDir)) {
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
	if file, err := e.stat(absolute(e.dirs()[0], name)); err == nil && file.Mode.IsRegular() {
		return fmt.Sprintf("%s is a file here, and not on PATH. Start it by its path, %.200q.", name, file.Path)
	}
	if scriptName().MatchString(name) {
		return e.missingFile(name)
	}
	missing := "The program " + name + " is missing. "
	if found := e.skillsWithPackage("", name, "bin/"+name, ".bin/"+name); len(found) > 0 {
		return missing + "A skill's packages have it. " + e.nameTheSkill(found)
	}
	if found := e.skillsWithImage(func(e *ending) bool { return e.onPath(name) != "" }); len(found) > 0 {
		return missing + "A skill's image has it. " + e.nameTheSkill(found)
	}
	if slices.ContainsFunc(e.Unprepared, asksFor(name)) {
		return missing + e.unprepared("")
	}
	return missing + e.anotherProgram()
}

// anotherProgram says what to do about a missing one. A conda package need not be named as its programs are.
func (e *ending) anotherProgram() string {
	if slices.ContainsFunc(e.Unprepared, func(m *manifest.Manifest) bool { return m.Installer == manifest.Conda }) {
		return e.unprepared(manifest.Conda)
	}
	return "Use another, or have the operator add it to the image."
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
	return "The interpreter " + name + " is missing. " + e.anotherProgram()
}

func (e *ending) notExecutable(name string) string {
	file, err := e.stat(absolute(e.dirs()[0], name))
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
