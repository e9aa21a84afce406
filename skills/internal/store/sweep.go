package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"skilld/internal/disk"
	"skilld/internal/regular"
)

// sweep deletes the versions that nothing needs, and the store itself once it
// is empty.
func (s *Store) sweep() error {
	if !Exists(s.dir) {
		return nil
	}
	needed, err := s.needed()
	if err != nil {
		return errors.Join(err, disk.RemoveAll(s.path(stage)))
	}
	all, err := list(s.path(versions))
	if err != nil {
		return err
	}
	for _, version := range all {
		id := version.Name()
		if needed[id] || !validID(id) {
			continue
		}
		pinned, unknown := s.pinned(id)
		if needed[id] = pinned || unknown != nil; !needed[id] {
			err = errors.Join(err, disk.RemoveAll(s.path(versions, id)))
		}
		err = errors.Join(err, unknown)
	}
	records, listErr := list(s.path(private))
	err = errors.Join(err, listErr)
	for _, record := range records {
		if !needed[strings.TrimSuffix(record.Name(), ".json")] {
			err = errors.Join(err, disk.RemoveAll(s.path(private, record.Name())))
		}
	}
	if os.Remove(s.path(versions)) == nil || len(all) == 0 {
		_, _ = os.Remove(s.path(private)), os.Remove(s.path(top))
	}
	return err
}

// needed returns the versions in force, and those before them. It fails when it
// cannot know them all.
func (s *Store) needed() (map[string]bool, error) {
	folders, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{}
	for _, folder := range folders {
		id, err := linked(s.dir, folder.Name())
		if err != nil {
			return nil, err
		}
		if id != "" {
			record, err := read(s.dir, id)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			needed[id], needed[record.Previous] = true, true
		}
	}
	return needed, nil
}

// list returns the entries of a folder. What is missing, or no folder, has none.
func list(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return entries, err
}

// Exists reports whether a source has a store, or might have one.
func Exists(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, top))
	return err == nil || regular.HostFault(err)
}

// Private returns what of a source's store is no skill's: the records, and the
// versions that are not among the skill folders inUse. With an error, it returns
// the whole store.
func Private(dir string, inUse map[string]bool) ([]string, error) {
	all, err := os.ReadDir(filepath.Join(dir, versions))
	if regular.HostFault(err) {
		return []string{filepath.Join(dir, top)}, err
	}
	used := map[string]bool{}
	for folder := range inUse {
		if rest, ok := strings.CutPrefix(folder, filepath.Join(dir, versions)+"/"); ok {
			id, _, _ := strings.Cut(rest, "/")
			used[id] = true
		}
	}
	paths := []string{filepath.Join(dir, private)}
	for _, version := range all {
		if !used[version.Name()] {
			paths = append(paths, filepath.Join(dir, versions, version.Name()))
		}
	}
	return paths, nil
}
