package hostimage

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"skilld/internal/text"
	"skilld/sandbox"
)

const (
	// linkDir comes first on PATH, for names that would find another program.
	linkDir    = "/.skilld/bin"
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// addPrograms finds the interpreters, shows their installations, and makes a
// PATH on which each name means the one that was found.
func (b *builder) addPrograms() {
	var found []*installation
	var dirs []string
	for _, name := range []string{"python3", "node", "bash", "bun"} {
		program, in := b.find(name)
		b.Programs = append(b.Programs, program)
		if in == nil {
			continue
		}
		found = append(found, in)
		if in.bin != "" && !slices.Contains(dirs, in.bin) {
			dirs = append(dirs, in.bin)
		}
	}
	dirs = b.extendPath(dirs)
	for _, in := range found {
		b.alias(in.name, in, dirs)
		if in.name == "python3" {
			b.alias("python", in, dirs)
		}
	}
	b.Env = slices.Insert(b.Env, 0, "PATH="+linkDir+":"+strings.Join(dirs, ":"))
}

// extendPath adds the system's folders, and each other one on the host's PATH that
// the image shows anyway, such as /usr/local/go/bin. It keeps to its side of the system's.
func (b *builder) extendPath(dirs []string) []string {
	system := strings.Split(systemPath, ":")
	for dir := range strings.SplitSeq(b.getenv("PATH"), ":") {
		resolved, _ := b.resolve(dir)
		switch {
		case slices.Contains(system, resolved) || slices.Contains(system, dir):
			dirs, system = append(dirs, system...), nil
		case slices.Contains(dirs, resolved) || slices.Contains(dirs, dir) || strings.Contains(resolved, ":"):
		case b.shown(resolved) && !b.isHidden(resolved) && b.isDir(resolved):
			dirs = append(dirs, resolved)
		}
	}
	return append(dirs, system...)
}

// find takes the first candidate that works, and shows it.
func (b *builder) find(name string) (Program, *installation) {
	program := Program{Name: name}
	var tried []string
	for candidate := range b.candidates(name) {
		dir, _ := b.resolve(path.Dir(candidate))
		if slices.Contains(tried, dir) || !b.exists(candidate) {
			continue
		}
		tried = append(tried, dir)
		before := len(b.Entries)
		in, err := b.install(name, candidate)
		if err == nil {
			program.Path = in.path
			return program, in
		}
		b.Entries = b.Entries[:before]
		program.PassedOver = append(program.PassedOver, fmt.Sprintf("%s: %v", candidate, err))
	}
	return program, nil
}

// alias makes name run the installation's program, unless dirs do so already.
func (b *builder) alias(name string, in *installation, dirs []string) {
	for _, dir := range dirs {
		resolved, _ := b.resolve(dir + "/" + name)
		if resolved == "" || !b.shown(resolved) {
			continue
		}
		if resolved == in.executable && (!in.venv || dir == in.bin) {
			return
		}
		break
	}
	entry := sandbox.Entry{Path: linkDir + "/" + name, Link: in.path}
	if in.venv {
		// Python looks for pyvenv.cfg beside the name that it was started by.
		entry = sandbox.Entry{Path: entry.Path, Data: []byte("#!/bin/sh\nexec " + text.ShellWord(in.path) + " \"$@\"\n"), Mode: 0o755}
	}
	b.add(entry)
}
