package source

import (
	"path"
	"slices"
	"strings"

	"skilld/internal/needs/names"
)

func isProgram(name string) bool {
	return name != "" && strings.Contains(alnum, name[:1]) && strings.Trim(name, alnum+"._+-") == "" && !isScript(name) && !strings.HasSuffix(name, ".exe")
}

func isScript(name string) bool {
	return slices.Contains([]string{".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".mts"}, path.Ext(name))
}

// unwrap drops the likes of `sudo` and `timeout 5`, and gives the program its plain name.
func unwrap(words []string) []string {
	for len(words) > 0 && slices.Contains([]string{"sudo", "env", "exec", "command", "nohup", "time", "timeout", "nice", "xargs", "RUN"}, words[0]) {
		words = words[1:]
		for len(words) > 0 && (strings.IndexAny(words[0], "-0123456789{"+hole) == 0 && words[0] != hole || strings.Contains(words[0], "=")) {
			words = words[1:]
		}
	}
	if len(words) == 0 {
		return nil
	}
	dir, name := path.Split(words[0])
	if strings.HasSuffix(dir, "/bin/") && (path.IsAbs(dir) || strings.Contains(dir, "venv")) || dir == "" {
		if stem := strings.TrimRight(name, "0123456789."); stem == "python" && !strings.HasPrefix(name, "python2") {
			name = "python3"
		} else if stem == "pip" {
			name = stem
		}
		return append([]string{name}, words[1:]...)
	}
	return words
}

// command tells what one command uses. A word that is not literal has a hole in it.
// Code in its arguments is read only at the first level of nesting.
func command(words []string, nesting int) (facts []Fact) {
	if words = unwrap(words); len(words) == 0 || nesting > 3 {
		return nil
	}
	facts, rest, installs := installed(words)
	if installs {
		return append(facts, command(rest, nesting+1)...)
	}
	add := func(kind Kind, name string) {
		facts = append(facts, Fact{Kind: kind, Name: name, Line: 1, Time: Later})
	}
	name, args := words[0], words[1:]
	if isProgram(name) && !names.BaseProgram(name) {
		add(Program, name)
	}
	if isScript(name) {
		add(Script, path.Base(name))
	}
	switch name {
	case "python3", hole, "node", "bun", "tsx", "bash", "sh", "source", ".":
		for i, arg := range args[:min(len(args), 4)] {
			switch next := strings.Join(args[i+1:min(i+2, len(args))], ""); {
			case arg == "-m" && name == "python3" && isModule(next):
				add(PythonImport, next)
			case arg == "-c" && name == "python3" && nesting == 0:
				facts = append(facts, Python(next)...)
			case arg == "-e" && (name == "node" || name == "bun") && nesting == 0:
				facts = append(facts, JavaScript(next)...)
			case isScript(arg):
				add(Script, path.Base(arg))
			default:
				continue
			}
			break
		}
	case "curl", "wget", "git":
		add(Request, "")
		for i, arg := range args {
			if host := hostOf(arg); host != "" && (i == 0 || !slices.Contains([]string{"-e", "--referer", "-d", "--data", "-m"}, args[i-1])) {
				add(Host, host)
			}
		}
	}
	return facts
}
