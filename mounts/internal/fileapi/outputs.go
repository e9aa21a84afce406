package fileapi

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"skilld/internal/diskusage"
	"skilld/mounts/internal/hostfs"
)

const (
	maxChanged = 1000
	// settled is more than a step of any file system's times.
	settled = 3 * time.Second
)

// Snapshot records the files beneath a folder at one moment.
type Snapshot struct {
	api     *API
	dir     string
	files   map[string]hostfs.Info
	partial bool // files lacks some
	taken   time.Time
	// empty is set if the folder had long been so. While it stays the same, nothing was added.
	empty *hostfs.Info
	// journal, if set, takes the place of the files.
	journal *diskusage.Journal
}

// Follow is Snapshot with no walk, where the folder is watched.
func (a *API) Follow(ctx context.Context, dir string) *Snapshot {
	if top, err := a.locate(dir); err == nil && top.Source != "" && a.Mounts.Branches(dir) == nil {
		if journal := diskusage.Follow(ctx, top.host(), hostfs.Now()); journal != nil {
			return &Snapshot{api: a, dir: dir, journal: journal}
		}
	}
	return a.Snapshot(dir)
}

// Close ends what Follow began.
func (s *Snapshot) Close() {
	if s.journal != nil {
		s.journal.Close()
	}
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
	if s.journal != nil {
		return s.journaled()
	}
	if s.empty != nil {
		if top, err := s.api.lstat(s.dir); err == nil && top.info == *s.empty {
			return nil, false
		}
	}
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

func (s *Snapshot) journaled() (files []File, truncated bool) {
	w, cancel := s.api.search(context.Background())
	defer cancel()
	names, complete := s.journal.Changed(w.ctx)
	for _, name := range names {
		it, err := s.api.locate(path.Join(s.dir, name))
		if err == nil {
			it.info, _, err = hostfs.Lstat(it.host())
		}
		switch {
		case err != nil:
			complete = w.skip(err) == nil && complete
		case !it.isRegular() || !it.Guard.Shows(it.path):
		case len(files) == maxChanged:
			return files, true
		default:
			files = append(files, it.file())
		}
	}
	return files, !complete || w.truncated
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
	if s.taken.IsZero() && err == nil && w.left == maxVisits && time.Since(top.info.Changed) > settled {
		s.empty = &top.info
	}
	return w.truncated || err != nil
}
