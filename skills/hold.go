package skills

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"skilld/skills/internal/store"
)

// CustomSource is the name of the source that skills are installed in.
const CustomSource = "custom"

const maxWalks = 5

// discoverHeld walks the sources, and holds the folders that an install or a
// remove could delete. Readers take no lock, which a stuck writer could keep
// from them: a walk that a change overtook is made again.
func (c *Catalog) discoverHeld() discovery {
	for walk := 1; ; walk++ {
		before := c.customChanged()
		found := discover(c.sources, c.watcher, c.documents)
		found.hold = &store.Hold{}
		if held := c.noHold || c.hold(found); held && c.customChanged() == before || walk == maxWalks {
			return found
		}
		found.hold.Release()
	}
}

func (c *Catalog) hold(found discovery) bool {
	all := true
	for i, skill := range found.skills {
		source := store.Of(skill.dir)
		if source == "" && skill.source == CustomSource && !strings.Contains(skill.folder, "/") {
			source = filepath.Dir(skill.at)
		}
		if source != "" {
			inode, held := found.hold.Add(source, skill.at, skill.dir)
			found.skills[i].inode, all = inode, all && held
		}
	}
	return all
}

func (c *Catalog) custom() (Source, bool) {
	i := slices.IndexFunc(c.sources, func(source Source) bool { return source.Name == CustomSource })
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

func (c *Catalog) private() []string {
	source, ok := c.custom()
	if !ok || !store.Exists(source.Path) {
		return nil
	}
	dir, err := filepath.EvalSymlinks(source.Path)
	if err != nil {
		return nil
	}
	inUse := map[string]bool{}
	for _, found := range c.found.skills {
		inUse[found.dir] = true
	}
	return store.Private(dir, inUse)
}
