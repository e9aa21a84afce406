package images

import (
	"context"
	"crypto/rand"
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

func (s *Store) makeDirs() error {
	for _, dir := range []string{namesDir, imagesDir, workDir} {
		if err := os.MkdirAll(filepath.Join(s.dir, dir), 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) newWork() (*work, error) {
	if err := s.makeDirs(); err != nil {
		return nil, err
	}
	return s.openWork(context.Background(), rand.Text())
}

// openWork leases a work folder, and waits while another process has it. If
// Prune takes the folder before it is leased, it is made again.
func (s *Store) openWork(ctx context.Context, name string) (*work, error) {
	dir := filepath.Join(s.dir, workDir, name)
	held, err := lease.Wait(ctx, dir, lease.Exclusive|lease.Create)
	return &work{dir: dir, lease: held}, err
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
