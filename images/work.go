package images

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// work is a scratch folder in the store that Prune leaves alone while it is open.
type work struct {
	dir  string
	lock *folderLock
}

func (s *Store) newWork() (*work, error) {
	for _, dir := range []string{namesDir, imagesDir, workDir} {
		if err := os.MkdirAll(filepath.Join(s.dir, dir), 0o700); err != nil {
			return nil, err
		}
	}
	// Prune must not see the folder before it is locked.
	store, err := lockFolder(s.dir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	dir, err := os.MkdirTemp(filepath.Join(s.dir, workDir), "")
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(dir, unix.LOCK_EX)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &work{dir, lock}, nil
}

// Close deletes the folder and all in it.
func (w *work) Close() error {
	err := os.RemoveAll(w.dir)
	if errors.Is(err, os.ErrPermission) {
		// An installer that was cut short can leave closed folders.
		_, _ = makePlain(w.dir)
		err = os.RemoveAll(w.dir)
	}
	return errors.Join(err, w.lock.Close())
}

// take moves a folder into w, unless someone has a lock on it.
func (w *work) take(dir string) (bool, error) {
	lock, err := lockFolder(dir, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer lock.Close()
	err = os.Rename(dir, filepath.Join(w.dir, filepath.Base(dir)))
	return err == nil, err
}
