package skills

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

const (
	skillFileName = "SKILL.md"
	maxFileSize   = 10 << 20 // of a SKILL.md or a state file
	maxDirEntries = 50_000   // read of one folder
	maxDepth      = 16       // folders below a source, or below a skill when listing it
)

var (
	errNotRegular = errors.New("it is not a regular file")
	errTooLarge   = fmt.Errorf("it is larger than the limit of %d MiB", maxFileSize>>20)
	errEscapes    = errors.New("it is a symlink that is absolute or leaves the skill's folder, so it would not open in a sandbox")
)

// opener is os.OpenFile, or the same method of an os.Root.
type opener func(name string, flag int, perm fs.FileMode) (*os.File, error)

// openRegular opens a file without waiting, as a FIFO would have it.
func openRegular(open opener, name string) (*os.File, fs.FileInfo, error) {
	file, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if escapes(err) {
		return nil, nil, errEscapes
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errNotRegular
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// escapes recognises os.Root's refusal of a path. It is not exported, but is
// the only failure to open that does not come from the kernel.
func escapes(err error) bool {
	_, fromKernel := errors.AsType[syscall.Errno](err)
	return err != nil && !fromKernel
}

func readFile(open opener, name string) ([]byte, error) {
	file, info, err := openRegular(open, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size() > maxFileSize {
		return nil, errTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errTooLarge
	}
	return data, err
}

func readSkillFile(dir, name string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return readFile(root.OpenFile, name)
}

// readDir returns a folder's entries by name, and whether it has more.
func readDir(open opener, dir string) (entries []fs.DirEntry, cut bool, err error) {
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
