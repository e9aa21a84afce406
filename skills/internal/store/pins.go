package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"skilld/internal/lease"
	"skilld/internal/regular"
)

// Pins keep skill folders from being deleted by any process until Release. Each
// folder is pinned on its source's folder, with its inode number as the key.
type Pins struct {
	sources map[string]*lease.Lease
}

// Of returns the source whose store has this real path as a version, or "".
func Of(dir string) string {
	all := filepath.Dir(filepath.Dir(dir))
	if source := filepath.Dir(filepath.Dir(all)); filepath.Join(source, versions) == all {
		return source
	}
	return ""
}

// ErrReplaced means that a folder was replaced or removed before it was pinned.
var ErrReplaced = errors.New("the folder was replaced")

// Add pins the real folder dir, which was found at name in a source, and returns
// its inode. It fails with [ErrReplaced], or with a fault of the host.
func (p *Pins) Add(source, name, dir string) (uint64, error) {
	info, err := os.Lstat(dir)
	if err != nil {
		return 0, faultOr(err, ErrReplaced)
	}
	// A source that takes no pins takes no writer's lease either, so nothing in it is deleted.
	if err := p.pin(source, inode(info)); regular.HostFault(err) {
		return inode(info), err
	}
	if now, err := os.Stat(name); err != nil || !os.SameFile(info, now) {
		return inode(info), faultOr(err, ErrReplaced)
	}
	return inode(info), nil
}

func (p *Pins) pin(source string, key uint64) error {
	if p.sources[source] == nil {
		held, err := lease.Open(source, lease.Shared)
		if err != nil {
			return err
		}
		if p.sources == nil {
			p.sources = map[string]*lease.Lease{}
		}
		p.sources[source] = held
	}
	return p.sources[source].Pin(key)
}

// faultOr returns err if it is the host's fault, which says nothing about a file,
// and otherwise what the caller concludes about the file.
func faultOr(err, conclusion error) error {
	if regular.HostFault(err) {
		return err
	}
	return conclusion
}

// Release lets the folders be deleted.
func (p *Pins) Release() {
	for _, held := range p.sources {
		held.Release()
	}
}

// pinned reports whether any process has pinned a version.
func (s *Store) pinned(id string) (bool, error) {
	folders, err := list(s.path(versions, id))
	if err != nil {
		return false, err
	}
	for _, folder := range folders {
		info, err := folder.Info()
		if err != nil {
			return false, err
		}
		if pinned, err := s.lease.Pinned(inode(info)); pinned || err != nil {
			return pinned, err
		}
	}
	return false, nil
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }
