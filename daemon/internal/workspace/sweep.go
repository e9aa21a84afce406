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
	always := func(string) (bool, error) { return true, nil }
	old := func(dir string) (bool, error) {
		if filepath.Base(dir) >= young {
			return false, nil
		}
		return expired(dir)
	}
	return errors.Join(
		s.sweep(trashArea, always, (*leased).destroy),
		s.sweep(liveArea, always, s.discard),
		s.sweep(keptArea, old, s.discard),
	)
}

func (s *Store) sweep(area string, due func(dir string) (bool, error), remove func(*leased) error) error {
	names, err := subfolders(filepath.Join(s.dir, area))
	errs := []error{err}
	for _, name := range names {
		dir := filepath.Join(s.dir, area, name)
		if id, _, _ := strings.Cut(name, "."); !IsRunID(id) {
			continue
		}
		if isDue, err := due(dir); !isDue {
			errs = append(errs, err)
			continue
		}
		held, err := leaseToRemove(dir)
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

// expiry returns when the kept outputs in dir expire: long ago if they have no date.
func expiry(dir string) (time.Time, error) {
	info, err := os.Lstat(filepath.Join(dir, releasedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, err
	}
	return info.ModTime().Add(KeptFor), nil
}

// KeepUntil changes when the kept outputs of a run expire.
func (s *Store) KeepUntil(profile, runID string, until time.Time) error {
	dir, err := s.locate(profile, runID)
	if err != nil {
		return err
	}
	if err = os.Chtimes(filepath.Join(dir, releasedFile), time.Time{}, until.Add(-KeptFor)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func expired(dir string) (bool, error) {
	expires, err := expiry(dir)
	return err == nil && !time.Now().Before(expires), err
}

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
