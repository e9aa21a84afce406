package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"skilld/internal/lease"
)

// Sweep deletes ephemeral workspaces that have expired or whose process died, and what
// an interrupted removal left. It leaves all that is in use. It may run beside
// anything else, and be cut short by the end of the process.
func (s *Store) Sweep() error {
	// The ids of younger runs tell that they have not expired, with no stat.
	young := runIDAt(time.Now().Add(-KeptFor + time.Millisecond))
	always := func(string) bool { return true }
	return errors.Join(
		s.sweep(trashArea, always, (*leased).destroy),
		s.sweep(liveArea, always, s.discard),
		s.sweep(keptArea, func(dir string) bool { return filepath.Base(dir) < young && expired(dir) }, s.discard),
	)
}

func (s *Store) sweep(area string, due func(dir string) bool, remove func(*leased) error) error {
	names, err := subfolders(filepath.Join(s.dir, area))
	errs := []error{err}
	for _, name := range names {
		dir := filepath.Join(s.dir, area, name)
		if id, _, _ := strings.Cut(name, "."); !IsRunID(id) || !due(dir) {
			continue
		}
		held, err := seize(dir)
		if lease.Unavailable(err) {
			continue
		}
		if err == nil {
			err = remove(held)
			held.Release()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// expiry returns when the kept outputs in dir expire; long ago if it is unknown.
func expiry(dir string) time.Time {
	info, err := os.Lstat(filepath.Join(dir, releasedFile))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime().Add(KeptFor)
}

func expired(dir string) bool { return !time.Now().Before(expiry(dir)) }

// subfolders lists the folders in dir, which may be missing.
func subfolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, err
}
