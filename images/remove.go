package images

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"skilld/internal/lease"
	"skilld/internal/refusal"
	"skilld/internal/regular"
)

// Remove takes a name away, and deletes its image unless that has another name
// or is in use. It returns what it deleted. A name that only an engine has loses
// the store's copy.
func (s *Store) Remove(imageName string) ([]Info, error) {
	ref, err := parseName(imageName)
	if err != nil {
		return nil, err
	}
	file := s.tagFile(ref)
	files, err := s.list(namesDir)
	if err != nil {
		return nil, err
	}
	// The list is sorted, so the store's own name comes before an engine's.
	if i := slices.IndexFunc(files, func(other string) bool { return strings.HasPrefix(other, file) }); i >= 0 {
		file = files[i]
	}
	named, err := readJSON[tag](file)
	if regular.HostFault(err) {
		return nil, err
	}
	if removeErr := os.Remove(file); errors.Is(removeErr, fs.ErrNotExist) {
		return nil, refusal.NotFound.Errorf("image_not_found", "no stored image has the name %s%s", familiar(ref), s.didYouMean(ref))
	} else if removeErr != nil || err != nil {
		return nil, removeErr // a damaged name goes, and Prune finds its image
	}
	return s.collect(func(dir string) bool { return dir == s.imageDir(named.Digest) })
}

// Prune deletes the images that have no name and that no process uses, and what
// interrupted commands left. It returns the images that it deleted.
func (s *Store) Prune() ([]Info, error) {
	return s.collect(func(string) bool { return true })
}

// startDeleting locks the store, and returns a folder to move things into. Done
// unlocks, and only then does the slow part.
func (s *Store) startDeleting() (trash *work, done func() error, err error) {
	if trash, err = s.newWork(); err != nil {
		return nil, nil, err
	}
	lock, err := lease.Wait(context.Background(), s.dir, lease.Exclusive)
	if err != nil {
		return nil, nil, errors.Join(err, trash.Close())
	}
	return trash, func() error {
		lock.Release()
		return trash.Close()
	}, nil
}

func (s *Store) collect(chosen func(dir string) bool) (deleted []Info, err error) {
	trash, done, err := s.startDeleting()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, done()) }()

	tags, err := s.tags()
	if err != nil {
		return nil, err
	}
	dirs, err := s.list(imagesDir)
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if !chosen(dir) || slices.ContainsFunc(tags, func(t tag) bool { return s.imageDir(t.Digest) == dir }) {
			continue
		}
		stored, unreadable := readJSON[record](filepath.Join(dir, recordFile))
		if regular.HostFault(unreadable) {
			return deleted, unreadable
		}
		moved, err := trash.take(dir)
		if err != nil {
			return deleted, err
		}
		if moved && unreadable == nil {
			deleted = append(deleted, stored.info(tag{}))
		}
	}
	leftovers, err := s.list(workDir)
	for _, dir := range leftovers {
		if _, err := trash.take(dir); err != nil {
			return deleted, err
		}
	}
	return deleted, err
}
