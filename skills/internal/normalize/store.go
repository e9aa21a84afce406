package normalize

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"skilld/internal/disk"
	"skilld/skills/internal/watch"
)

// keptFor is how long a set stays on disk after its last run began.
const keptFor = 7 * 24 * time.Hour

// Set is the copies that one run needs. Their folder is named by a hash of them and
// of their originals' identities, so it never changes beneath a run, and a sandbox
// that was made ahead is not used after an original was replaced.
type Set struct {
	Files []File
	dir   string
}

// File is one copy.
type File struct {
	Host, Container string // of the original; the launcher has no Host
	Copy            string
	stamp           watch.Stamp
}

type draft struct {
	File
	data []byte
	mode fs.FileMode
}

// Renew marks the set as used, and reports whether it is still there and up to date.
// It looks at the originals itself, since no watch sees an edit through a hard link.
func (s *Set) Renew() bool {
	for _, file := range s.Files {
		if file.Host == "" {
			continue
		}
		if info, err := os.Lstat(file.Host); err != nil || watch.StampOf(info) != file.stamp {
			return false
		}
	}
	return s.dir == "" || os.Chtimes(s.dir, time.Time{}, time.Now()) == nil
}

func keep(store string, drafts []draft) (_ *Set, err error) {
	set := &Set{}
	if len(drafts) == 0 {
		return set, nil
	}
	if err := os.MkdirAll(store, 0o700); err != nil {
		return nil, err
	}
	if store, err = filepath.EvalSymlinks(store); err != nil {
		return nil, err
	}
	sum := sha256.New()
	for _, d := range drafts {
		fmt.Fprintf(sum, "%q %v %o %x\n", d.Host, d.stamp, d.mode, sha256.Sum256(d.data))
	}
	set.dir = filepath.Join(store, fmt.Sprintf("v1-%.16x", sum.Sum(nil)))
	for i, d := range drafts {
		d.Copy = filepath.Join(set.dir, strconv.Itoa(i))
		set.Files = append(set.Files, d.File)
	}
	if os.Chtimes(set.dir, time.Time{}, time.Now()) == nil {
		return set, nil
	}
	sweep(store)
	return set, write(set.dir, drafts)
}

func write(dir string, drafts []draft) error {
	temporary, err := os.MkdirTemp(filepath.Dir(dir), "draft")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temporary)
	var names []string
	for i, d := range drafts {
		name := filepath.Join(temporary, strconv.Itoa(i))
		if err := errors.Join(os.WriteFile(name, d.data, d.mode), os.Chmod(name, d.mode)); err != nil {
			return err
		}
		names = append(names, name)
	}
	// After a power cut, an empty copy would pass for a script that does nothing.
	if err := disk.Sync(append(names, temporary)...); err != nil {
		return err
	}
	// Another run may have been quicker.
	if err := os.Rename(temporary, dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// sweep deletes the sets that no run has used for long. The next sweep tries a failed one again.
func sweep(store string) {
	items, _ := os.ReadDir(store)
	for _, item := range items {
		if info, err := item.Info(); err == nil && time.Since(info.ModTime()) > keptFor {
			// The rename keeps a half-deleted set from being used.
			old := filepath.Join(store, "old")
			if os.RemoveAll(old) == nil && os.Rename(filepath.Join(store, item.Name()), old) == nil {
				_ = os.RemoveAll(old)
			}
		}
	}
}
