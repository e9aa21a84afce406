package workspace

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"
)

// Room returns how much more the workspace may take within a quota; it is negative
// past it. It has none while a script keeps a folder from being measured.
func (w *Workspace) Room(quota int64) int64 {
	if quota == 0 {
		return math.MaxInt64
	}
	size, err := treeSize(w.Dir)
	if errors.Is(err, fs.ErrPermission) {
		return 0
	}
	return quota - size
}

// Expire deletes the named workspaces that have been idle for longer than they
// are kept, and returns them. Zero keeps one for ever.
func (s *Store) Expire(keptFor func(name string) time.Duration) (expired []Info, err error) {
	owners, err := subfolders(filepath.Join(s.dir, namedArea))
	for _, owner := range owners {
		names, listErr := subfolders(filepath.Join(s.dir, namedArea, owner))
		err = errors.Join(err, listErr)
		for _, name := range names {
			dir := filepath.Join(s.dir, namedArea, owner, name)
			var info Info
			var ownerOK, nameOK bool
			info.Profile, ownerOK = decodeName(owner)
			info.Name, nameOK = decodeName(name)
			due := func() bool {
				if keptFor(info.Name) == 0 {
					return false
				}
				folder, err := os.Lstat(dir)
				return err == nil && time.Since(folder.ModTime()) > keptFor(info.Name)
			}
			if !ownerOK || !nameOK || !due() {
				continue
			}
			held, lockErr := seize(dir)
			if lockErr != nil {
				continue
			}
			// A use may have ended just before the lock was ours.
			if due() {
				err, expired = errors.Join(err, s.discard(held)), append(expired, info)
			}
			held.Release()
		}
	}
	return expired, err
}
