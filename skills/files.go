package skills

import (
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/subpath"
	"skilld/skills/internal/interpreter"
)

const (
	defaultScripts = "scripts/**"
	maxListed      = 1000 // scripts, and resources, of one skill
)

// Files names what a skill holds, as sorted slash paths inside its folder.
type Files struct {
	Scripts []string
	// Resources are the other files, apart from SKILL.md.
	Resources []string
	// Truncated is set when a limit cut the lists short.
	Truncated bool
}

// Files lists the skill's scripts and resources as they are now. Patterns are
// the operator's `scripts`: nil means scripts/**, and an empty list allows none.
func (s *Skill) Files(patterns []string) (Files, error) {
	t, err := s.open(patterns)
	if err != nil {
		return Files{}, err
	}
	defer t.root.Close()
	return t.list(), nil
}

// tree is a skill's open folder.
type tree struct {
	skill    *Skill
	root     *os.Root
	patterns []string
}

func (s *Skill) open(patterns []string) (*tree, error) {
	if patterns == nil {
		patterns = []string{defaultScripts}
	}
	for _, pattern := range patterns {
		if !doublestar.ValidatePattern(pattern) {
			return nil, refusal.Invalid.Errorf("invalid_pattern", "%q in `scripts` is not a valid pattern", pattern)
		}
	}
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return nil, s.unreadable(err)
	}
	return &tree{s, root, patterns}, nil
}

func (t *tree) allowed(name string) bool {
	return slices.ContainsFunc(t.patterns, func(pattern string) bool {
		return doublestar.MatchUnvalidated(path.Clean(pattern), name)
	})
}

// list goes breadth first, so that a limit costs the deepest files.
func (t *tree) list() Files {
	var files Files
	add := func(list *[]string, name string) {
		if len(*list) < maxListed {
			*list = append(*list, name)
		} else {
			files.Truncated = true
		}
	}
	seen := 0
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		dir := queue[0]
		if seen > maxSkillEntries || strings.Count(dir, "/") >= maxDepth {
			files.Truncated = true
			break
		}
		entries, cut, err := readDir(t.root.OpenFile, dir)
		files.Truncated = files.Truncated || cut || err != nil
		seen += len(entries)
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			switch mode, listed := t.listedAs(name, entry); {
			case !listed:
			case mode.IsDir():
				queue = append(queue, name)
			case t.allowed(name) && entry.Name() != "__init__.py" && t.isProgram(name):
				add(&files.Scripts, name)
			default:
				add(&files.Resources, name)
			}
		}
	}
	slices.Sort(files.Scripts)
	slices.Sort(files.Resources)
	return files
}

// listedAs returns an entry's type, after symlinks, and whether to list it.
func (t *tree) listedAs(name string, entry fs.DirEntry) (fs.FileMode, bool) {
	if ignored(entry.Name()) || name == path.Base(t.skill.Location) || !usablePath(name) || slices.Contains(t.skill.nested, name) {
		return 0, false
	}
	mode := entry.Type()
	if mode&fs.ModeSymlink != 0 {
		info, err := t.root.Stat(name)
		if err != nil {
			return 0, false
		}
		target := t.real(name)
		isLoop := target == "." || subpath.Within(t.real(path.Dir(name)), target)
		if isLoop || t.inNested(target) {
			return 0, false
		}
		mode = info.Mode()
	}
	return mode, mode.IsDir() || mode.IsRegular()
}

// real returns where a name that the root accepts leads, inside the skill.
func (t *tree) real(name string) string {
	target, err := filepath.EvalSymlinks(filepath.Join(t.skill.Dir, name))
	if err != nil {
		return name
	}
	target, err = filepath.Rel(t.skill.Dir, target)
	if err != nil {
		return name
	}
	return target
}

func (t *tree) inNested(name string) bool {
	return slices.ContainsFunc(t.skill.nested, func(dir string) bool { return subpath.Within(name, dir) })
}

func (t *tree) isProgram(name string) bool {
	if interpreter.Known(name) {
		return true
	}
	file, info, err := regular.Open(inside(t.root), name)
	if err != nil {
		return false
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, interpreter.HeadSize))
	if err != nil {
		return false
	}
	_, err = interpreter.Commands(name, head, info.Mode())
	return err == nil
}
