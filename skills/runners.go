package skills

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/skills/internal/interpreter"
)

// runnerHead is how much of a file is searched for signs of its runner.
const runnerHead = 256 << 10

var (
	// usesBun matches what neither tsx nor every Node has, and a command that starts bun.
	usesBun = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\bBun\.\w|["']bun(?::\w+)?["']|\bimport\.meta\.(?:main|dir|path|file)\b`)
	})
	startsTypeScript = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\b(bun|tsx|node)(?:@\S+)? (?:run |-\S+ )*\S+\.(?:[cm]?ts|tsx)\b`)
	})
)

type knownRunners struct {
	edits   uint64
	runners map[string][]string
}

// Runners says what the skill's TypeScript needs. The keys are "bun" and "tsx",
// whatever the skill's files say. Each has the programs that would do as well, among
// which "node" is a Node that runs TypeScript by itself. Patterns are as for [Skill.Files].
// While a watched catalog sees no change, the answer takes no system call. Do not change it.
func (s *Skill) Runners(patterns []string) map[string][]string {
	key, edits := fmt.Sprintf("%q %#v", s.ID(), patterns), s.tracker.edits.Load()
	if known, ok := s.tracker.runners.Load(key); ok && known.(knownRunners).edits == edits {
		return known.(knownRunners).runners
	}
	t, err := s.open(patterns)
	if err != nil {
		return nil // the run fails for the same cause
	}
	defer t.root.Close()
	runners := t.runners()
	s.tracker.runners.Store(key, knownRunners{edits, runners})
	return runners
}

func (t *tree) runners() map[string][]string {
	runners := map[string][]string{}
	need := func(runner string, standIns ...string) {
		if earlier, ok := runners[runner]; ok {
			standIns = slices.DeleteFunc(standIns, func(program string) bool { return !slices.Contains(earlier, program) })
		}
		runners[runner] = standIns
	}
	undeclared, forBun := false, false
	for _, name := range t.mayNeedRunner() {
		typed := interpreter.IsTypeScript(name)
		limit := interpreter.HeadSize
		if typed && !forBun {
			limit = runnerHead
		}
		source := t.head(name, limit)
		head := source[:min(len(source), interpreter.HeadSize)]
		forBun = forBun || typed && usesBun().Match(source)
		commands, err := interpreter.Commands(name, head, 0)
		if err != nil {
			continue
		}
		has := func(program string) bool {
			return slices.ContainsFunc(commands, func(command []string) bool { return command[0] == program })
		}
		switch {
		case has("bun") && has("tsx"):
			undeclared = true
		case has("bun"):
			need("bun")
		case has("tsx") && has("node"):
			need("tsx", "node")
		case has("tsx") && has("ts-node"):
			need("tsx", "ts-node")
		case has("tsx"):
			need("tsx")
		}
	}
	if len(runners) == 0 && !undeclared {
		return nil
	}
	// Agents type what the instructions say, whatever a #! line has.
	instructed := map[string]bool{}
	for _, match := range startsTypeScript().FindAllSubmatch(text.Decode(t.head(path.Base(t.skill.Location), runnerHead)), -1) {
		instructed[string(match[1])] = true
	}
	if instructed["tsx"] {
		need("tsx")
	}
	switch {
	case instructed["bun"] || undeclared && forBun:
		need("bun")
	case !undeclared || instructed["tsx"]:
	case instructed["node"]:
		need("tsx", "bun", "node")
	default:
		// Node alone is no stand-in: it refuses enums, and imports that lack their extension.
		need("bun", "tsx")
	}
	return runners
}

// mayNeedRunner lists the scripts that are TypeScript, or whose #! line could name bun.
// Every cold run waits for this, so unlike [tree.list] it opens no file, and walks only
// the folders that the patterns reach.
func (t *tree) mayNeedRunner() (names []string) {
	seen := 0
	for _, pattern := range t.patterns {
		top, _ := doublestar.SplitPattern(path.Clean(pattern))
		if !filepath.IsLocal(top) {
			continue
		}
		// Only names come from this walk. The files are opened inside the root.
		_ = fs.WalkDir(os.DirFS(t.skill.Dir), top, func(name string, entry fs.DirEntry, err error) error {
			switch seen++; {
			case seen > maxSkillEntries || len(names) == maxListed:
				return fs.SkipAll
			case err != nil || name == top:
			case entry.IsDir() && (ignored(entry.Name()) || t.inNested(name)):
				return fs.SkipDir
			case entry.IsDir() || ignored(entry.Name()):
			case (interpreter.IsTypeScript(name) || slices.Contains([]string{"", ".js", ".mjs", ".cjs"}, path.Ext(name))) && t.allowed(name):
				names = append(names, name)
			}
			return nil
		})
	}
	return names
}

// head returns the start of a file, or nothing if it cannot be read.
func (t *tree) head(name string, limit int) []byte {
	file, _, err := regular.Open(inside(t.root), name)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, int64(limit)))
	return data
}
