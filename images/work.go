package images

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"skilld/internal/disk"
	"skilld/internal/lease"
)

// work is a scratch folder in the store that Prune leaves alone while it is open.
type work struct {
	dir   string
	lease *lease.Lease
}

func (s *Store) newWork() (*work, error) {
	for _, dir := range []string{namesDir, imagesDir, workDir} {
		if err := os.MkdirAll(filepath.Join(s.dir, dir), 0o700); err != nil {
			return nil, err
		}
	}
	// Prune must not see the folder before it is leased.
	store, err := lease.Wait(context.Background(), s.dir, lease.Shared)
	if err != nil {
		return nil, err
	}
	defer store.Release()
	dir, err := os.MkdirTemp(filepath.Join(s.dir, workDir), "")
	if err != nil {
		return nil, err
	}
	lock, err := lease.Wait(context.Background(), dir, lease.Exclusive)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &work{dir: dir, lease: lock}, nil
}

// Close deletes the folder and all in it.
func (w *work) Close() error {
	defer w.lease.Release()
	return disk.RemoveAll(w.dir)
}

// take moves a folder into w, unless someone has a lease on it.
func (w *work) take(dir string) (bool, error) {
	lock, err := lease.Try(dir, lease.Exclusive)
	if lease.Unavailable(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer lock.Release()
	err = os.Rename(dir, filepath.Join(w.dir, filepath.Base(dir)))
	return err == nil, err
}
