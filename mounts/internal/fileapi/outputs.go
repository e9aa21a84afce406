package fileapi

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"skilld/mounts/internal/hostfs"
)

const maxChanged = 1000

// Snapshot records the files beneath a folder at one moment.
type Snapshot struct {
	api     *API
	dir     string
	files   map[string]hostfs.Info
	partial bool // files lacks some
	taken   time.Time
}

// Snapshot records the files beneath dir.
func (a *API) Snapshot(dir string) *Snapshot {
	s := &Snapshot{api: a, dir: dir, files: map[string]hostfs.Info{}}
	var newest time.Time
	s.partial = s.eachFile(func(it item) error {
		s.files[it.path] = it.info
		if it.info.Changed.After(newest) {
			newest = it.info.Changed
		}
		return nil
	})
	// A change within the same step of the clock could go unnoticed.
	for i := 0; i < 20 && !hostfs.Now().After(newest); i++ {
		time.Sleep(time.Millisecond)
	}
	s.taken = hostfs.Now()
	return s
}

// Changed describes the readable regular files that were made or changed since.
func (s *Snapshot) Changed() (files []File, truncated bool) {
	truncated = s.eachFile(func(it item) error {
		// A file that the snapshot missed is not new for that.
		if before, known := s.files[it.path]; before == it.info || !known && s.partial && it.info.Changed.Before(s.taken) {
			return nil
		}
		if len(files) == maxChanged {
			return fs.SkipAll
		}
		files = append(files, it.file())
		return nil
	})
	return files, truncated || s.partial
}

// eachFile visits the readable regular files, also those in a
// folder that may not be listed.
func (s *Snapshot) eachFile(visit func(item) error) (truncated bool) {
	top, err := s.api.lstat(s.dir)
	// A script may have removed the folder, or put something else in its place.
	if err != nil || !top.isDir() {
		return err != nil && !errors.Is(err, fs.ErrNotExist)
	}
	w, cancel := s.api.search(context.Background())
	defer cancel()
	w.anyMode = true // judging modes would cost every run a look at the mount's owner
	err = w.walk(top, func(it item) (bool, error) {
		if it.isRegular() && it.Guard.Shows(it.path) {
			return false, visit(it)
		}
		return true, nil
	})
	return w.truncated || err != nil
}
