package hostimage

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"skilld/internal/subpath"
	"skilld/sandbox"
)

// installation is an interpreter that the image shows.
type installation struct {
	name       string
	path       string // what to run
	executable string // where that leads
	bin        string // its own folder for PATH, if it has one
	venv       bool
}

// install shows the program at candidate and what it needs, or says why it
// would not work in a sandbox. The caller then drops the entries it added.
func (b *builder) install(name, candidate string) (*installation, error) {
	if path.Base(path.Dir(candidate)) == "shims" {
		var err error
		if candidate, err = b.unshim(name, candidate); err != nil {
			return nil, err
		}
	}
	dir, _ := b.resolve(path.Dir(candidate))
	in := &installation{name: name, path: path.Join(dir, name)}
	var links []sandbox.Entry
	in.executable, links = b.resolve(in.path)
	if err := b.checkProgram(in); err != nil {
		return nil, err
	}

	base := in.executable
	if config := path.Dir(dir) + "/pyvenv.cfg"; name == "python3" && b.exists(config) {
		in.venv, in.bin = true, dir
		if err := b.showPrefix(path.Dir(dir)); err != nil {
			return nil, err
		}
		home := venvHome(b.readText(config))
		resolved, homeLinks := b.resolve(home + "/python3")
		links = append(links, homeLinks...)
		if path.Dir(base) == dir { // made with --copies
			base = resolved
		}
		if base == "" {
			return nil, fmt.Errorf("its base, %s, is gone", home)
		}
	}
	if err := b.showBase(in, base); err != nil {
		return nil, err
	}
	if !in.venv && !b.shown(in.path) {
		in.path, links = in.executable, nil // only a link from elsewhere, such as ~/.local/bin
	}
	for _, link := range links {
		if err := b.checkPlace(link.Path); err != nil {
			return nil, err
		}
		b.add(link)
	}
	if !b.shown(in.executable) || !b.reachable(path.Dir(in.executable)) {
		return nil, unreadable(in.executable)
	}
	return in, nil
}

func unreadable(name string) error {
	return fmt.Errorf("the sandbox's user may not read %s (chmod -R o+rX allows it)", name)
}

// checkProgram tells an interpreter from a launcher that would look for one in
// places that the sandbox lacks.
func (b *builder) checkProgram(in *installation) error {
	base := path.Base(in.executable)
	if !strings.HasPrefix(base, strings.TrimSuffix(in.name, "3")) && !strings.Contains(base, "python") && !strings.HasPrefix(base, "pypy") {
		return fmt.Errorf("it leads to another program, %s", in.executable)
	}
	if !b.lstat(in.executable).Mode().IsRegular() || !b.allows(in.executable, read|search) {
		return unreadable(in.executable)
	}
	if err := b.checkPlace(in.executable); err != nil {
		return err
	}
	if withinAny(in.executable, "/usr/bin", "/bin") {
		return nil
	}
	file, err := b.open(in.executable)
	if err != nil {
		return err
	}
	defer file.Close()
	program, err := elf.NewFile(file)
	if err != nil {
		return errors.New("it is a wrapper, not the interpreter itself")
	}
	for _, segment := range program.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		text, _ := io.ReadAll(io.LimitReader(segment.Open(), 4096))
		loader := strings.TrimRight(string(text), "\x00")
		if resolved, _ := b.resolve(loader); !b.shown(resolved) && !subpath.Within(resolved, prefixOf(in.executable)) {
			return fmt.Errorf("it needs the loader %s, which the sandbox lacks", loader)
		}
	}
	return nil
}

// checkPlace says why a host path cannot be shown where it is.
func (b *builder) checkPlace(name string) error {
	if b.isHidden(name) {
		return fmt.Errorf("%s lies in a folder that must stay hidden", name)
	}
	if withinAny(name, "/tmp", "/dev", "/proc", "/mnt/skills", "/mnt/user-data", sandbox.Home) {
		return fmt.Errorf("the sandbox has a folder of its own at %s", name)
	}
	return nil
}

func venvHome(config string) string {
	for line := range strings.Lines(config) {
		if key, value, _ := strings.Cut(line, "="); strings.EqualFold(strings.TrimSpace(key), "home") {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// prefixOf returns the folder that an executable's bin and lib are in.
func prefixOf(executable string) string {
	// Homebrew's packages use each other's libraries.
	if prefix, _, ok := strings.Cut(executable, "/Cellar/"); ok {
		return prefix
	}
	return path.Dir(path.Dir(executable))
}

// showBase shows the installation that an executable belongs to.
func (b *builder) showBase(in *installation, executable string) error {
	prefix := prefixOf(executable)
	if slices.Contains([]string{"/", "/usr", "/usr/local"}, prefix) {
		return nil
	}
	// What is not an installation of this program alone gives only the program.
	parts := []string{executable}
	own := false
	switch in.name {
	case "python3":
		library, err := b.pythonLibrary(executable)
		if err != nil {
			return err
		}
		parts, own = append(parts, library...), true
	case "node":
		own = b.isDir(prefix+"/lib/node_modules") || b.isDir(prefix+"/include/node")
	}
	own = own || b.isDir(prefix+"/conda-meta") || b.isDir(prefix+"/Cellar")
	if !own || b.isShared(prefix) {
		for _, part := range parts {
			b.show(part)
		}
		return nil
	}
	if in.bin == "" && b.isDir(prefix+"/bin") && !strings.Contains(prefix, ":") {
		in.bin = prefix + "/bin"
	}
	return b.showPrefix(prefix)
}

// isShared reports whether a prefix holds a user's or the host's other things.
func (b *builder) isShared(prefix string) bool {
	return subpath.Within(b.home, prefix) || path.Base(prefix) == ".local" || path.Dir(prefix) == "/home" ||
		slices.Contains([]string{"/", "/root", "/opt", "/var", "/srv"}, prefix)
}

// pythonLibrary returns the standard library and libpython of an executable.
func (b *builder) pythonLibrary(executable string) ([]string, error) {
	var parts []string
	found := false
	for _, lib := range []string{"/lib", "/lib64"} {
		dir := path.Dir(path.Dir(executable)) + lib
		if !b.isDir(dir) {
			continue
		}
		for _, name := range b.list(dir) {
			item := dir + "/" + name
			switch {
			case strings.HasPrefix(name, "libpython3"):
				parts = append(parts, item)
			case (strings.HasPrefix(name, "python3") || strings.HasPrefix(name, "pypy3")) && b.isDir(item) && b.exists(item+"/os.py"):
				if !b.readable(item) || !b.readable(item+"/os.py") {
					return nil, unreadable(item)
				}
				parts, found = append(parts, item), true
			}
		}
	}
	if !found {
		return nil, fmt.Errorf("there is no standard library beside %s", executable)
	}
	return parts, nil
}

// showPrefix shows the programs and libraries of an installation. The rest
// stays out: package caches, other environments, installers' settings with
// their tokens, or the project that a virtualenv was made in.
func (b *builder) showPrefix(prefix string) error {
	if err := b.checkPlace(prefix); err != nil {
		return err
	}
	if b.isShared(prefix) {
		return fmt.Errorf("%s is not a folder of its own", prefix)
	}
	for _, part := range []string{"/bin", "/lib", "/pyvenv.cfg"} {
		if b.exists(prefix + part) {
			if resolved, _ := b.resolve(prefix + part); !b.readable(resolved) {
				return unreadable(resolved)
			}
		}
	}
	parts := []string{"/bin", "/lib", "/lib64", "/libexec", "/include", "/share", "/pyvenv.cfg"}
	if b.isDir(prefix + "/conda-meta") {
		parts = append(parts, "/ssl/cacert.pem", "/ssl/cert.pem", "/ssl/openssl.cnf", "/etc/fonts", "/fonts")
	}
	if b.isDir(prefix + "/Cellar") {
		parts = append(parts, "/Cellar", "/opt")
	}
	for _, part := range parts {
		if dir, _ := b.resolve(path.Dir(prefix + part)); dir == path.Dir(prefix+part) {
			b.show(prefix + part)
		}
	}
	if npmrc, _ := b.resolve(prefix + "/lib/node_modules/npm/npmrc"); npmrc != "" {
		b.cover(npmrc)
	}
	return nil
}
