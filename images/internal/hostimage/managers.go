package hostimage

import (
	"cmp"
	"errors"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
)

// candidates yields the places where a program may be, best first: the user's
// PATH, the system's, and then where installers put it. A service's PATH
// seldom has those.
func (b *builder) candidates(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		// A relative folder lies in the cwd, which a script can write.
		for dir := range strings.SplitSeq(b.getenv("PATH")+":"+systemPath, ":") {
			if path.IsAbs(dir) && !yield(path.Join(dir, name)) {
				return
			}
		}
		for _, dir := range b.usualFolders(name) {
			if path.IsAbs(dir) && !yield(path.Join(dir, name)) {
				return
			}
		}
	}
}

func (b *builder) usualFolders(name string) []string {
	var dirs []string
	switch name {
	case "python3":
		dirs = []string{b.folder("PYENV_ROOT", ".pyenv") + "/shims", b.home + "/miniforge3/bin", b.home + "/miniconda3/bin", b.home + "/anaconda3/bin"}
		dirs = append(dirs, b.binFolders(b.folder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"))...)
	case "node":
		dirs = b.binFolders(b.folder("NVM_DIR", ".nvm") + "/versions/node")
	case "bun":
		return []string{b.folder("BUN_INSTALL", ".bun") + "/bin"}
	}
	return append(dirs, b.binFolders("/opt")...)
}

// folder returns a variable's value, or else a place in the home folder.
func (b *builder) folder(variable, inHome string) string {
	return cmp.Or(b.getenv(variable), b.home+"/"+inHome)
}

// binFolders returns the bin folder of each item of dir, newest version first.
func (b *builder) binFolders(dir string) []string {
	var bins []string
	for _, name := range b.newestFirst(dir) {
		bins = append(bins, dir+"/"+name+"/bin")
	}
	return bins
}

func (b *builder) newestFirst(dir string) []string {
	names := b.list(dir)
	slices.SortStableFunc(names, func(x, y string) int { return slices.Compare(numbers(y), numbers(x)) })
	return names
}

func numbers(version string) []int {
	var all []int
	for field := range strings.FieldsFuncSeq(version, func(r rune) bool { return r < '0' || r > '9' }) {
		n, _ := strconv.Atoi(field)
		all = append(all, n)
	}
	return all
}

// unshim returns the program that a version manager's shim would run, since
// running a shim takes longer than a whole sandbox. Only the variables and the
// user's global choice count: a script can write a version file in the cwd.
func (b *builder) unshim(name, shim string) (string, error) {
	root := path.Dir(path.Dir(shim))
	tool := strings.TrimSuffix(name, "3")
	var installs string
	var versions []string
	switch {
	case b.exists(root + "/versions"): // pyenv, and nodenv, which copies it
		installs = root + "/versions"
		variable := map[string]string{"python": "PYENV_VERSION", "node": "NODENV_VERSION"}[tool]
		versions = words(cmp.Or(strings.ReplaceAll(b.getenv(variable), ":", " "), b.readText(root+"/version")))
	case b.exists(root + "/installs"): // asdf and mise
		if tool == "node" && !b.exists(root+"/installs/node") {
			tool = "nodejs"
		}
		installs = root + "/installs/" + tool
		versions = b.toolVersions(tool)
	default:
		return "", errors.New("it is a shim of an unknown version manager")
	}
	for _, version := range versions {
		if version == "system" {
			break
		}
		if program := b.installed(installs, version, name); program != "" {
			return program, nil
		}
	}
	if len(versions) == 0 || slices.Contains(versions, "system") {
		return "", errors.New("its version manager has no global version but the system's")
	}
	return "", errors.New("its version manager has no " + name + " in version " + strings.Join(versions, " or "))
}

// installed finds a program in a version, or in the newest that starts with it.
func (b *builder) installed(installs, version, name string) string {
	if slices.Contains(strings.Split(version, "/"), "..") {
		return ""
	}
	if program := path.Join(installs, version, "bin", name); b.exists(program) {
		return program
	}
	for _, full := range b.newestFirst(installs) {
		if program := path.Join(installs, full, "bin", name); strings.HasPrefix(full, version+".") && b.exists(program) {
			return program
		}
	}
	return ""
}

// toolVersions reads the global choice of asdf or mise.
func (b *builder) toolVersions(tool string) []string {
	upper := strings.ToUpper(tool)
	if versions := cmp.Or(b.getenv("MISE_"+upper+"_VERSION"), b.getenv("ASDF_"+upper+"_VERSION")); versions != "" {
		return words(versions)
	}
	config := cmp.Or(b.getenv("MISE_GLOBAL_CONFIG_FILE"), b.folder("XDG_CONFIG_HOME", ".config")+"/mise/config.toml")
	for line := range strings.Lines(b.readText(config) + "\n" + b.readText(b.home+"/.tool-versions")) {
		// Both `python 3.12 3.11` and `python = ["3.12", "3.11"]` come to this.
		fields := words(line)
		if len(fields) > 1 && strings.TrimSuffix(fields[0], "js") == strings.TrimSuffix(tool, "js") {
			return fields[1:]
		}
	}
	return nil
}

// words splits a version file, and drops comments and punctuation.
func words(text string) []string {
	var all []string
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		all = append(all, strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n=\"',[]{}", r) })...)
	}
	return all
}
