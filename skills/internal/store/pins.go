package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"skilld/internal/lease"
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

// Add pins the real folder dir, which was found at name in a source. It returns
// the inode, and false if name no longer leads there: the pin came too late.
func (p *Pins) Add(source, name, dir string) (uint64, bool) {
	info, err := os.Lstat(dir)
	if err != nil {
		return 0, false
	}
	held, tried := p.sources[source]
	if !tried {
		if p.sources == nil {
			p.sources = map[string]*lease.Lease{}
		}
		held, _ = lease.Open(source, lease.Shared)
		p.sources[source] = held
	}
	if held != nil {
		// Where this fails, so does the test in pinned, and nothing is deleted.
		_ = held.Pin(inode(info))
	}
	now, err := os.Stat(name)
	return inode(info), err == nil && os.SameFile(info, now)
}

// Release lets the folders be deleted.
func (p *Pins) Release() {
	for _, held := range p.sources {
		held.Release()
	}
}

func (s *Store) pinned(id string) bool {
	folders, _ := os.ReadDir(s.path(versions, id))
	for _, folder := range folders {
		info, err := folder.Info()
		if err != nil {
			return true
		}
		if pinned, err := s.lease.Pinned(inode(info)); pinned || err != nil {
			return true
		}
	}
	return false
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }
