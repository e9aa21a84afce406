package published

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"skilld/client"
)

// The kinds of outcome. A script that refuses --help, or runs on, has started.
const (
	starts         = "starts"
	missesPackage  = "misses a package"
	missesProgram  = "misses a program"
	missesVariable = "misses a variable"
	// A module of the skill that only another script can import, such as one with a relative import.
	notAnEntry = "is no entry point"
	broken     = "fails to load"
)

var signs = []struct {
	kind    string
	pattern *regexp.Regexp
}{
	{notAnEntry, regexp.MustCompile(`(attempted relative import)`)},
	{missesPackage, regexp.MustCompile(`No module named '?([\w.]+)`)},
	{missesPackage, regexp.MustCompile(`(?:Cannot find (?:module|package)|while resolving package) ['"]((?:@[\w.-]+/)?\w[\w.-]*)(?:/[^'"]*)?['"]`)},
	{missesPackage, regexp.MustCompile(`(?i)(?:not installed|not found|required|requires|missing)(?s:.{0,200}?)\b(?:pip3?|npm) install (?:-\S+ )*["']?([\w@][\w./-]*\w)`)},
	{missesProgram, regexp.MustCompile(`([\w.-]+): (?:command )?not found`)},
	{missesVariable, regexp.MustCompile(`in __getitem__\n.*\n(?: .*\n)*KeyError: '([A-Z_0-9]+)'`)},
	{broken, regexp.MustCompile(`(?m)^((?:SyntaxError|ImportError|IndentationError|OSError: .*librar).*|.*(?:ERR_UNKNOWN_FILE_EXTENSION|Cannot find module).*)`)},
}

type outcome struct{ kind, name string }

// judge reads a run's result, without the analysis that is being measured. Files are the skill's own.
func judge(result client.Result, files []string) outcome {
	if result.ID == "" {
		return outcome{broken, "the run was refused"}
	}
	if result.Status == client.StatusOK {
		return outcome{kind: starts}
	}
	if _, rest, found := strings.Cut(result.Hint, "The interpreter "); found {
		name, _, _ := strings.Cut(rest, " ")
		return outcome{missesProgram, name}
	}
	for _, sign := range signs {
		match := sign.pattern.FindStringSubmatch(result.Stderr + "\n" + result.Stdout)
		if match == nil {
			continue
		}
		top, _, _ := strings.Cut(match[1], ".")
		isOwn := func(file string) bool {
			return path.Base(file) == top+".py" || strings.HasSuffix("/"+file, "/"+top+"/__init__.py")
		}
		if strings.HasPrefix(match[0], "No module") && slices.ContainsFunc(files, isOwn) {
			return outcome{notAnEntry, match[1]}
		}
		return outcome{sign.kind, match[1]}
	}
	return outcome{kind: starts}
}

// names reports whether a skill's needs have the package that a script missed.
func names(needs client.SkillNeeds, missed string) bool {
	fold := strings.NewReplacer("_", "-", ".", "-")
	return slices.ContainsFunc(slices.Concat(needs.Pip, needs.NPM), func(r client.Requirement) bool {
		return strings.EqualFold(fold.Replace(r.Name), fold.Replace(missed)) || slices.ContainsFunc(r.Modules, func(module string) bool {
			return strings.HasPrefix(module+".", missed+".") || strings.HasPrefix(missed, module+".")
		})
	})
}

func TestJudge(t *testing.T) {
	for stderr, want := range map[string]outcome{
		"usage: x.py FILE": {kind: starts},
		"FileNotFoundError: [Errno 2] No such file or directory: '--help'":    {kind: starts},
		"ModuleNotFoundError: No module named 'google.genai'":                 {missesPackage, "google.genai"},
		"ModuleNotFoundError: No module named 'helpers'":                      {notAnEntry, "helpers"},
		"error: Cannot find module '@scope/name/sub' from '/mnt/skills/x.ts'": {missesPackage, "@scope/name"},
		"Error: pypdf is not installed.\nRun: pip install -U pypdf.":          {missesPackage, "pypdf"},
		"x.sh: line 3: jq: command not found":                                 {missesProgram, "jq"},
		"Error: Cannot find module './gone'":                                  {broken, "Error: Cannot find module './gone'"},
	} {
		if got := judge(client.Result{ID: "1", Status: client.StatusFailed, Stderr: stderr}, []string{"scripts/helpers/__init__.py"}); got != want {
			t.Errorf("%q: got %v, want %v", stderr, got, want)
		}
	}
}
