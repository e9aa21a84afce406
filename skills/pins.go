package skills

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"skilld/skills/internal/store"
)

// CustomSource is the name of the source that skills are installed in.
const CustomSource = "custom"

const maxWalks = 5

// sharedPins counts the users of one walk's pins, and releases them with the last.
type sharedPins struct {
	mu    sync.Mutex
	users int
	pins  *store.Pins
}

func (s *sharedPins) retain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users++
}

func (s *sharedPins) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users == 0 {
		s.pins.Release()
	}
}

// renew takes over the pins of a later walk that found the same folders.
func (s *sharedPins) renew(pins *store.Pins) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins.Release()
	s.pins = pins
}

// tracker is what every skill of one walk points to, so it is reachable while
// any of them is. [Catalog.Snapshot] arms it to release one use when it is not.
type tracker struct {
	pins  *sharedPins
	armed atomic.Bool

	edits   atomic.Uint64 // how often any file of the sources may have changed
	copies  sync.Map      // what [Skill.Copies] found
	runners sync.Map      // what [Skill.Runners] found
}

// newTracker counts the catalog as the first user.
func newTracker() *tracker { return &tracker{pins: &sharedPins{users: 1, pins: &store.Pins{}}} }

// discoverPinned walks the sources, and pins the folders that an install or a
// remove could delete. Readers take no lock, which a stuck writer could keep
// from them: a walk that a change overtook is made again.
func (c *Catalog) discoverPinned() (discovery, *store.Pins) {
	for walk := 1; ; walk++ {
		before := c.customChanged()
		found := discover(c.sources, c.watcher, c.documents)
		pins := &store.Pins{}
		if pinned := c.noPins || c.pin(&found, pins); pinned && c.customChanged() == before || walk == maxWalks {
			c.findPrivate(&found)
			if found.gap.source != "" {
				c.watcher.Distrust()
			}
			return found, pins
		}
		pins.Release()
	}
}

// pin reports false if a folder was replaced since the walk saw it.
func (c *Catalog) pin(found *discovery, pins *store.Pins) bool {
	all := true
	for i, skill := range found.skills {
		source := store.Of(skill.dir)
		if source == "" && skill.source == CustomSource && !strings.Contains(skill.folder, "/") {
			source = filepath.Dir(skill.at)
		}
		if source != "" {
			inode, err := pins.Add(source, skill.at, skill.dir)
			found.skills[i].inode, all = inode, all && !errors.Is(err, store.ErrReplaced)
			found.gap.note(c.sources, skill.source, err)
		}
	}
	return all
}

func (c *Catalog) custom() (Source, bool) {
	i := rankOf(c.sources, CustomSource)
	if i < 0 {
		return Source{}, false
	}
	return c.sources[i], true
}

func (c *Catalog) customChanged() int64 {
	if source, ok := c.custom(); ok {
		if info, err := os.Stat(source.Path); err == nil {
			return info.ModTime().UnixNano()
		}
	}
	return 0
}

// findPrivate notes the parts of the custom source's store that no script may see.
func (c *Catalog) findPrivate(found *discovery) {
	source, ok := c.custom()
	if !ok || !store.Exists(source.Path) {
		return
	}
	dir, err := filepath.EvalSymlinks(source.Path)
	if err != nil {
		found.gap.note(c.sources, CustomSource, err)
		dir = source.Path
	}
	inUse := map[string]bool{}
	for _, skill := range found.skills {
		inUse[skill.dir] = true
	}
	found.private, err = store.Private(dir, inUse)
	found.gap.note(c.sources, CustomSource, err)
}
