package images

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// Files with the same content and mode are stored once: each is a hard link to
// files/HASH. The hash is taken here, after the installer has ended, and a set is
// only ever mounted read-only, so no set can change what another one has.
const filesDir = "files"

// fileTime is the date of every file in a set, since links share theirs.
var fileTime = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// shareFiles replaces each file in a plain tree that the store has already with a
// link. It returns the others by their place in the store, for [Store.keepFiles].
func (s *Store) shareFiles(dir string) (fresh *sync.Map, err error) {
	fresh = &sync.Map{}
	var files []string
	err = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var workers errgroup.Group
	for part := range slices.Chunk(files, len(files)/4+1) {
		workers.Go(func() error {
			buffer, draft := make([]byte, 256<<10), rand.Text()
			for _, name := range part {
				hash, err := hashFile(name, buffer)
				if err != nil {
					return err
				}
				stored, link := filepath.Join(s.dir, filesDir, hash), filepath.Join(filepath.Dir(name), draft)
				// A file that cannot be linked, for whatever cause, stays a copy.
				if linked := os.Link(stored, link) == nil; linked {
					err = os.Rename(link, name)
				} else {
					fresh.Store(stored, name)
					err = os.Chtimes(name, fileTime, fileTime)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return fresh, workers.Wait()
}

// hashFile returns a file's name in the store.
func hashFile(name string, buffer []byte) (string, error) {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if filepath.Ext(name) == ".pyc" && filepath.Base(filepath.Dir(name)) == "__pycache__" {
		if err := redateBytecode(file); err != nil {
			return "", err
		}
	}
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	h := sha256.New()
	_, err = io.CopyBuffer(h, io.LimitReader(file, info.Size()), buffer)
	return fmt.Sprintf("%x-%o", h.Sum(nil), info.Mode().Perm()), err
}

// redateBytecode writes fileTime into a .pyc file as its source's date (PEP 552).
// With another date, Python would compile the source anew in every run.
func redateBytecode(file *os.File) (err error) {
	var header struct{ Magic, Flags, Date, Size uint32 }
	if binary.Read(io.NewSectionReader(file, 0, 16), binary.LittleEndian, &header) == nil && header.Flags == 0 {
		_, err = file.WriteAt(binary.LittleEndian.AppendUint32(nil, uint32(fileTime.Unix())), 8)
	}
	return err
}

// keepFiles offers files to later sets. They must be on disk by now, or a crash
// could leave one with other content than its name says.
func (s *Store) keepFiles(fresh *sync.Map) {
	_ = os.MkdirAll(filepath.Join(s.dir, filesDir), 0o700)
	for stored, name := range fresh.Range {
		_ = os.Link(name.(string), stored.(string)) // without it, a later set has a copy
	}
}

// pruneFiles deletes the files that no set has.
func (s *Store) pruneFiles() error {
	files, err := s.list(filesDir)
	for _, file := range files {
		if info, gone := os.Lstat(file); gone == nil && info.Sys().(*syscall.Stat_t).Nlink == 1 {
			if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return err
}
