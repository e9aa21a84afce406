package provision

import (
	"path"
	"slices"
	"strings"

	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/resolve"
	"skilld/images"
	"skilld/sandbox"
)

// Bytecode is a host folder of compiled Python modules, to be mounted read-only.
type Bytecode struct {
	Source, Target string
	// Folder, if set, lies in Target, and has the start-up code with which Python finds them.
	Folder string
}

func (p *Provisioner) bytecode(spec *resolve.Spec, base *Base, packages Packages) []Bytecode {
	if p.Bytecode == nil || spec.Internal {
		return nil
	}
	return p.Bytecode(spec, base, packages)
}

func mountBytecode(env grants.Env, extras []sandbox.Mount, bytecode []Bytecode) []sandbox.Mount {
	for _, b := range bytecode {
		if !hasMount(extras, b.Source, b.Target) {
			extras = append(extras, sandbox.Mount{Source: b.Source, Target: b.Target})
		}
		if b.Folder != "" {
			env.Prepend("PYTHONPATH", ":", b.Folder)
		}
	}
	return extras
}

func hasMount(extras []sandbox.Mount, source, target string) bool {
	return slices.ContainsFunc(extras, func(m sandbox.Mount) bool { return m.Source == source && m.Target == target })
}

// IsPython reports whether a program has the name of a Python 3.
func IsPython(program string) bool {
	version, found := strings.CutPrefix(path.Base(program), "python")
	return found && (version == "" || version[0] == '3')
}

// Python returns the interpreter that one of the commands starts, or else the python3 that they
// could. It is a file of the image or the conda set, after symlinks, or else nothing.
func (p Packages) Python(image *images.Image, commands [][]string) string {
	files, searchPath := ImageFiles(image), grants.NewEnv(image.Env)["PATH"]
	if conda := p.Conda(); conda != nil {
		files, searchPath = files.with([]sandbox.Mount{{Source: conda.Dir, Target: CondaPrefix}}), CondaPrefix+"/bin:"+searchPath
	}
	for _, command := range append(slices.Clip(p.Commands(commands)), []string{"python3"}) {
		dirs, name := path.Split(command[0])
		if dirs == "" {
			dirs = searchPath
		}
		if !IsPython(name) {
			continue
		}
		if found := files.LookPath(name, dirs); found != "" {
			return found
		}
	}
	return ""
}
