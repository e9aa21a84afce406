package skills

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"skilld/internal/regular"
)

const (
	skillFileName = "SKILL.md"
	maxFileSize   = 10 << 20 // of a SKILL.md or a state file
	maxDirEntries = 50_000   // read of one folder
	maxDepth      = 16       // folders below a source, or below a skill when listing it
)

var errEscapes = errors.New("it is a symlink that is absolute or leaves the skill's folder, so it would not open in a sandbox")

// inside opens files in a skill's folder, and words the refusal of a way out.
func inside(root *os.Root) regular.Opener {
	return func(name string, flag int, perm fs.FileMode) (*os.File, error) {
		file, err := root.OpenFile(name, flag, perm)
		if escapes(err) {
			return nil, errEscapes
		}
		return file, err
	}
}

// escapes recognises os.Root's refusal of a path. It is not exported, but is
// the only failure to open that does not come from the kernel.
func escapes(err error) bool {
	_, fromKernel := errors.AsType[syscall.Errno](err)
	return err != nil && !fromKernel
}

func readSkillFile(dir, name string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return regular.Read(inside(root), name, maxFileSize)
}

// readDir returns a folder's entries by name, and whether it has more.
func readDir(open regular.Opener, dir string) (entries []fs.DirEntry, cut bool, err error) {
	file, err := open(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	entries, err = file.ReadDir(maxDirEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, len(entries) > maxDirEntries, nil
}

// skillFile returns the name of SKILL.md as a folder spells it, or "".
func skillFile(entries []fs.DirEntry) string {
	name := ""
	for _, entry := range entries {
		if entry.IsDir() || !strings.EqualFold(entry.Name(), skillFileName) {
			continue
		}
		if name == "" || entry.Name() == skillFileName {
			name = entry.Name()
		}
	}
	return name
}

// ignored reports whether a name is left out of searches and listings.
func ignored(name string) bool {
	return strings.HasPrefix(name, ".") || name == "node_modules" || name == "__pycache__" || name == "__MACOSX"
}
