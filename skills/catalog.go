package skills

import (
	"cmp"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"skilld/internal/refusal"
	"skilld/skills/internal/watch"
)

// defaultPath is where a sandbox shows the sources.
const defaultPath = "/mnt/skills"

// Options configure a [Catalog].
type Options struct {
	// Sources are in rising order of precedence.
	Sources []Source
	// SkillsPath is /mnt/skills when empty.
	SkillsPath string
	// StateFile replaces the search for extensions_config.json. It must exist.
	StateFile string
	// Language chooses between the folders NAME-en and NAME-zh of one name.
	Language string
	// Profiles, if any are given, are the names that `channels` can mean.
	Profiles []string
	// Watch has the kernel report changes, where it can, so that an unchanged
	// catalog costs no walk. It makes Close slow: leave it off in a short process.
	Watch bool
}

// Catalog follows the skills of some sources. It is safe for concurrent use.
type Catalog struct {
	sources    []Source
	skillsPath string
	language   string
	profiles   []string
	stateFiles []stateFile
	noPins     bool

	refreshes atomic.Uint64 // how many have begun

	mu        sync.Mutex
	watcher   *watch.Watcher
	documents *cache[document]
	parsed    *cache[stateContent]
	manifests *cache[stateContent]
	found     discovery
	states    []state
	snapshot  *Snapshot
	tracker   *tracker // of found
	closed    bool
}

// NewCatalog checks the options. It reads no skill yet.
func NewCatalog(options Options) (*Catalog, error) {
	if err := checkSources(options.Sources); err != nil {
		return nil, err
	}
	c := &Catalog{
		sources:    slices.Clone(options.Sources),
		skillsPath: path.Clean(cmp.Or(options.SkillsPath, defaultPath)),
		documents:  newCache(parseDocument),
		parsed:     newCache(parseState),
		manifests:  newCache(parseManifest),
		tracker:    newTracker(),
		language:   options.Language,
		profiles:   slices.Clone(options.Profiles),
	}
	if !path.IsAbs(c.skillsPath) {
		return nil, refusal.Invalid.Errorf("invalid_skills_path", "skills_path %q is not absolute", options.SkillsPath)
	}
	var err error
	for i, source := range c.sources {
		if c.sources[i].Path, err = filepath.Abs(source.Path); err != nil {
			return nil, err
		}
	}
	if c.stateFiles, err = stateFiles(c.sources, options.StateFile); err != nil {
		return nil, err
	}
	c.watcher = watch.New(options.Watch)
	return c, nil
}

// Acquire returns the skills as they are now, with every change that was made
// before the call. No process deletes their folders until release is called,
// which may be done more than once. While nothing changes, it returns the same
// pointer.
func (c *Catalog) Acquire() (snapshot *Snapshot, release func()) {
	snapshot, tracker := c.acquire()
	return snapshot, sync.OnceFunc(tracker.pins.release)
}

// Snapshot is [Catalog.Acquire] without a release: the folders stay for as long
// as one of the skills is reachable, and until the garbage collector has noticed
// that none is. A long-lived program should prefer Acquire.
func (c *Catalog) Snapshot() *Snapshot {
	snapshot, tracker := c.acquire()
	if tracker.armed.Swap(true) {
		tracker.pins.release()
	} else {
		runtime.AddCleanup(tracker, (*sharedPins).release, tracker.pins)
	}
	return snapshot
}

// acquire returns the current snapshot, with a reference to its pins.
func (c *Catalog) acquire() (*Snapshot, *tracker) {
	begun := c.refreshes.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		// A closed catalog keeps a reference of its own only during a call.
		c.tracker.pins.retain()
		defer func() { c.tracker.pins.release() }()
	}
	// A refresh that began while this call waited serves it too.
	if c.closed || c.refreshes.Load() == begun {
		c.refreshes.Add(1)
		c.refresh()
	}
	c.tracker.pins.retain()
	return c.snapshot, c.tracker
}

func (c *Catalog) refresh() {
	same := c.snapshot != nil
	changed := c.watcher.Changed()
	if changed || c.watcher.Written() {
		c.tracker.edits.Add(1)
	}
	if changed {
		found, pins := c.discoverPinned()
		if same = same && found.equal(c.found); !same {
			c.tracker.pins.release()
			c.found, c.tracker = found, newTracker()
		}
		c.tracker.pins.renew(pins)
	}
	states := c.readStates()
	same = same && slices.Equal(states, c.states)
	c.states = states
	if !same {
		c.snapshot = c.build()
	}
}

// Close stops watching, and releases the catalog's own pins on the skills'
// folders. Snapshots that are in use keep theirs. The catalog still works, by
// walking.
func (c *Catalog) Close() error {
	c.mu.Lock()
	watcher := c.watcher
	c.watcher = watch.New(false)
	if !c.closed {
		c.closed = true
		c.tracker.pins.release()
	}
	c.mu.Unlock()
	return watcher.Close() // slow, so not under the mutex
}
