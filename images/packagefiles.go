package images

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Files with the same content and mode are stored once: each is a hard link to
// files/HASH. The hash is taken here, after the installer has ended, and a set is
// only ever mounted read-only, so no set can change what another one has.
const filesDir = "files"

// fileTime is the date of every file in a set, since links share theirs.
var fileTime = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// shareFiles replaces each file in a plain tree that the store has already with a
// link. It returns the others by their place in the store, for [Store.keepFiles].
func (s *Store) shareFiles(dir string) (fresh map[string]string, err error) {
	fresh = map[string]string{}
	buffer, link := make([]byte, 256<<10), filepath.Join(filepath.Dir(dir), "link")
	err = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		hash, err := settleFile(name, buffer)
		if err != nil {
			return err
		}
		stored := filepath.Join(s.dir, filesDir, hash)
		// A file that cannot be linked, for whatever cause, stays a copy.
		if linked := os.Link(stored, link) == nil; linked {
			return os.Rename(link, name)
		}
		fresh[stored] = name
		return nil
	})
	return fresh, err
}

// settleFile gives a file its date, and returns its name in the store.
func settleFile(name string, buffer []byte) (string, error) {
	if filepath.Ext(name) == ".pyc" && filepath.Base(filepath.Dir(name)) == "__pycache__" {
		if err := redateBytecode(name); err != nil {
			return "", err
		}
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	h := sha256.New()
	if _, err := io.CopyBuffer(h, io.LimitReader(file, info.Size()), buffer); err != nil {
		return "", err
	}
	return fmt.Sprintf("%x-%o", h.Sum(nil), info.Mode().Perm()), os.Chtimes(name, fileTime, fileTime)
}

// redateBytecode writes fileTime into a .pyc file as its source's date (PEP 552).
// With another date, Python would compile the source anew in every run.
func redateBytecode(name string) error {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var header struct{ Magic, Flags, Date, Size uint32 }
	if binary.Read(file, binary.LittleEndian, &header) == nil && header.Flags == 0 {
		_, err = file.WriteAt(binary.LittleEndian.AppendUint32(nil, uint32(fileTime.Unix())), 8)
	}
	return errors.Join(err, file.Close())
}

// keepFiles offers files to later sets. They must be on disk by now, or a crash
// could leave one with other content than its name says.
func (s *Store) keepFiles(fresh map[string]string) {
	_ = os.MkdirAll(filepath.Join(s.dir, filesDir), 0o700)
	for stored, name := range fresh {
		_ = os.Link(name, stored) // without it, a later set has a copy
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
