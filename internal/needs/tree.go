package needs

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"skilld/internal/regular"
	"skilld/internal/subpath"
	"skilld/internal/text"
)

// tree is the files that a skill's scripts can import, by container path.
type tree struct {
	root *os.Root
	// own are the skill's files, with SKILL.md first.
	own, scripts []string
	// exists has the files, as true, and the folders above Python files, as false.
	exists map[string]bool
	// holders has, for the name of a Python module or package, the folders that hold one.
	holders map[string][]string
	// byBase has the files by their base names.
	byBase       map[string][]string
	unlisted     map[string]bool // what stat has answered
	sharedListed bool
	size         int // of what was read
}

func (a *analysis) open() (err error) {
	files, err := a.skill.Files(a.patterns)
	if err != nil {
		return err
	}
	if files.Truncated {
		a.incomplete("the skill has more files than can be listed")
	}
	if a.root, err = os.OpenRoot(a.skill.Dir); err != nil {
		return regular.Cause(err)
	}
	a.exists, a.holders, a.byBase = map[string]bool{}, map[string][]string{}, map[string][]string{}
	a.unlisted = map[string]bool{}
	for _, name := range slices.Concat([]string{path.Base(a.skill.Location)}, files.Scripts, files.Resources) {
		a.own = append(a.own, path.Join(a.skill.ContainerDir, name))
		a.index(a.own[len(a.own)-1], a.skill.ContainerDir)
	}
	a.scripts = a.own[1 : 1+len(files.Scripts)]
	return nil
}

// index notes a file that lies beneath top.
func (a *analysis) index(name, top string) {
	a.exists[name] = true
	a.byBase[path.Base(name)] = append(a.byBase[path.Base(name)], name)
	module, isPython := strings.CutSuffix(name, ".py")
	for isPython && subpath.Within(module, top) {
		dir, base := path.Dir(module), path.Base(module)
		a.holders[base] = append(a.holders[base], dir)
		if _, seen := a.exists[dir]; seen {
			break
		}
		a.exists[dir], module = false, dir
	}
}

// listShared adds the plugin's shared files, which few skills import, on first use.
func (a *analysis) listShared() {
	if a.sharedListed {
		return
	}
	a.sharedListed = true
	count := 0
	for _, shared := range a.skill.PluginFiles {
		_ = filepath.WalkDir(shared.Host, func(host string, entry fs.DirEntry, err error) error {
			switch count++; {
			case count > maxShared:
				a.incomplete("the plugin has more than %d shared files", maxShared)
				return fs.SkipAll
			case err != nil:
				a.incomplete("%s: %v", a.relative(shared.Container), regular.Cause(err))
			case entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == "__pycache__"):
				return fs.SkipDir
			case entry.Type().IsRegular():
				a.index(shared.Container+strings.TrimPrefix(host, shared.Host), a.skill.Plugin)
			}
			return nil
		})
	}
}

func (a *analysis) isScript(name string) bool {
	_, found := slices.BinarySearch(a.scripts, name)
	return found
}

func (a *analysis) isFile(name string) bool {
	if !subpath.Within(name, a.skill.ContainerDir) {
		a.listShared()
	}
	return a.exists[name]
}

// relative returns a file's name as evidence gives it.
func (a *analysis) relative(name string) string {
	if rest, inside := strings.CutPrefix(name, a.skill.ContainerDir+"/"); inside {
		return rest
	}
	name, _ = filepath.Rel(a.skill.ContainerDir, name) // both are absolute
	return name
}

// inFolder calls use with the folder that a file was listed in, which no link may leave.
func (a *analysis) inFolder(name string, use func(root *os.Root, name string) error) error {
	if rest, inside := strings.CutPrefix(name, a.skill.ContainerDir+"/"); inside {
		return use(a.root, rest)
	}
	for _, shared := range a.skill.PluginFiles {
		if !subpath.Within(name, shared.Container) {
			continue
		}
		dir, rest := shared.Host, "."+strings.TrimPrefix(name, shared.Container)
		if !shared.Dir {
			dir, rest = filepath.Split(shared.Host)
		}
		root, err := os.OpenRoot(dir)
		if err != nil {
			return regular.Cause(err)
		}
		defer root.Close()
		return use(root, rest)
	}
	return fs.ErrNotExist
}

// read returns a file's text, or reports why it cannot.
func (a *analysis) read(name string) (content string, ok bool) {
	if a.size >= maxSkillSize {
		a.incomplete("only the first %d MiB of the skill's code and pages were read", maxSkillSize>>20)
		return "", false
	}
	err := a.inFolder(name, func(root *os.Root, name string) error {
		data, err := regular.Read(root.OpenFile, name, maxFileSize)
		a.size += len(data)
		// Text that was pasted from a web page has no-break spaces.
		content = strings.ReplaceAll(text.DecodeLines(data), "\u00a0", " ")
		return err
	})
	if err != nil {
		a.incomplete("%s was not read: %v", a.relative(name), err)
	}
	return content, err == nil
}

// ships reports whether a node_modules of the skill or its plugin has a package for a file.
func (a *analysis) ships(importer, pkg string) bool {
	for dir := path.Dir(importer); dir != "/"; dir = path.Dir(dir) {
		if a.steps++; a.stat(dir+"/node_modules") && a.stat(dir+"/node_modules/"+pkg) {
			return true
		}
	}
	return false
}

// stat reports whether a path that listings leave out is there.
func (a *analysis) stat(name string) bool {
	found, known := a.unlisted[name]
	if !known {
		found = a.inFolder(name, func(root *os.Root, name string) error {
			_, err := root.Stat(name)
			return err
		}) == nil
		a.unlisted[name] = found
	}
	return found
}
