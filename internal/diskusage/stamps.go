package diskusage

import (
	"path"
	"time"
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
	path string // from the root
	info fileInfo
}

// stamp notes an entry of a folder or, with no name, the folder just before it is listed.
func (s *scan) stamp(f *folder, name string, info fileInfo) {
	if !s.stamping {
		return
	}
	// A later change within the same step would leave the time as it is. Some file systems count in seconds.
	recent := info.changed > s.began.Add(-clockStep).UnixNano() || info.changed%int64(time.Second) == 0
	if len(s.taken) == maxStamps || f.depth > maxStampDepth || info.isDir && (recent || info.device != s.device) {
		s.stamping, s.taken = false, nil
		return
	}
	s.taken = append(s.taken, stamp{path.Join(f.path(), name), info})
}

// unchanged reports whether a walk would find just what the last one did.
func (x *index) unchanged() bool {
	for _, s := range x.stamps {
		if info, err := stat(x.fd, s.path); err != nil || info != s.info {
			return false
		}
	}
	return len(x.stamps) > 0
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
