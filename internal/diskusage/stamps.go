package diskusage

import (
	"cmp"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// A small index has no watches. It keeps what stat said of each entry, and while all
// of that holds no folder need be listed: a name that comes or goes changes its folder's ctime.

const (
	maxStamps     = 256
	maxStampDepth = 8 // keeps the paths short
	// maxSmall is how many such indexes are kept between runs.
	maxSmall = 256
	// clockStep is more than a step of the clock that file systems take their times from.
	clockStep = 20 * time.Millisecond
)

type stamp struct {
	path   string // from the root
	info   fileInfo
	folder *folder // nil for any other entry
}

// stamp notes an entry of a folder or, with no name, the folder just before it is listed.
func (s *scan) stamp(f *folder, name string, info fileInfo) {
	if !s.stamping {
		return
	}
	if len(s.taken) == maxStamps || f.depth > maxStampDepth || info.isDir && info.device != s.device {
		s.stamping, s.taken = false, nil
	} else if info.isDir {
		s.taken = append(s.taken, stamp{path: f.path(), info: settled(info, s.began), folder: f})
	} else if info.id != 0 {
		s.taken = append(s.taken, stamp{path: path.Join(f.path(), name), info: info})
	}
}

// settled drops a time that a change after now could leave as it is. Some file systems count in seconds.
func settled(info fileInfo, now time.Time) fileInfo {
	if info.changed > now.Add(-clockStep).UnixNano() || info.changed%int64(time.Second) == 0 {
		info.changed = 0
	}
	return info
}

// unchanged reports whether a walk would find just what the last one did.
func (x *index) unchanged() bool {
	for i := range x.stamps {
		s := &x.stamps[i]
		if s.info.changed != 0 {
			if info, err := stat(x.fd, s.path); err == nil && info == s.info {
				continue
			}
		}
		if s.folder == nil || !s.renew(x.fd) {
			return false
		}
	}
	return len(x.stamps) > 0
}

// renew reports whether a folder has no new name, whatever its time says. The old ones have their own stamps.
func (s *stamp) renew(root int) bool {
	now := time.Now()
	dir, err := unix.Openat(root, cmp.Or(s.path, "."), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	info, err := stat(dir, ".")
	if err != nil || info.id != s.info.id || info.size != s.info.size || info.owner != s.info.owner {
		return false
	}
	for ended := false; !ended; {
		var entries []entry
		if entries, ended, err = readEntries(dir); err != nil {
			return false
		}
		for _, e := range entries {
			if s.folder.files[nameKey(e.name)] == 0 && s.folder.children[e.name] == nil {
				return false
			}
		}
	}
	s.info = settled(info, now)
	return true
}

// keepSmall keeps an idle index that has stamps, in place of the one that came first.
func (c *cache) keepSmall(x *index) {
	if x.amongSmall {
		return
	}
	if x.amongSmall, c.small = true, append(c.small, x); len(c.small) <= maxSmall {
		return
	}
	first := c.small[0]
	first.amongSmall, c.small = false, c.small[1:]
	if first.users == 0 && first.cost == 0 && c.indexes[first.key] == first {
		c.evict(first)
	}
}
