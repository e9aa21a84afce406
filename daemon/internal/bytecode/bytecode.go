// Package bytecode compiles Python modules ahead, since a run cannot keep the bytecode
// of files that are read-only to it: a skill's, and those of an image that has none.
//
// A run asks [Cache.Find] for what there is, and never waits. What is missing or
// outdated is made in the background, by an internal run that executes none of the
// modules. The result is an entry of the store: a folder with the bytecode, and a
// sitecustomize.py that points Python to it. Runs mount it read-only.
//
// Bytecode holds its source's hash, which Python checks on each import. So an entry that
// is outdated, or is deleted beneath a run, costs only time, and entries need no lease.
//
// Bytecode also gives its source away. So entries are grouped in scopes, one for each
// set of files that a run may read. A run mounts its whole scope, which lets skills share
// the pool's sandboxes, but loads only its own skill's entry.
package bytecode

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"time"
	"weak"

	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/daemon/internal/state"
	"skilld/mounts"
	"skilld/policy"
)

// Where scopes are mounted.
const (
	skillsTarget = "/.skilld-bytecode"
	imageTarget  = "/.skilld-image-bytecode"
)

// checkEvery is how often runs have a skill compared with its entry.
const checkEvery = 2 * time.Second

// Cache is safe for concurrent use.
type Cache struct {
	runner *run.Runner
	state  *state.State
	store  store

	lifetime   context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	compiling  sync.Mutex // one compiler at a time

	mu     sync.Mutex
	wanted map[wantKey][]*entry
	next   map[string]time.Time // by an entry's folder: no check before then
}

// wantKey is all that a run's entries follow from.
type wantKey struct {
	view                         weak.Pointer[state.View]
	rules                        *policy.Rules
	skill, program, image, conda string
	session                      bool
}

// New returns the cache in a state folder.
func New(st *state.State, runner *run.Runner) *Cache {
	c := &Cache{runner: runner, state: st, store: storeIn(st.Dir), wanted: map[wantKey][]*entry{}, next: map[string]time.Time{}}
	c.lifetime, c.stop = context.WithCancel(context.Background())
	return c
}

// Close is called once no run is under way. A single command waits for its compiler, or none would ever finish.
func (c *Cache) Close() {
	if c.state.LongLived {
		c.stop()
	}
	c.background.Wait()
	c.stop()
}

// Find returns the bytecode that is ready for a run, and has the rest made for later ones.
func (c *Cache) Find(spec *resolve.Spec, base *provision.Base, packages provision.Packages) (found []provision.Bytecode) {
	for _, e := range c.entriesOf(spec, base, packages) {
		if e.name == "" {
			if scope, err := c.store.open(e.scope); err == nil {
				found = append(found, provision.Bytecode{Source: scope, Target: e.target})
			}
			continue
		}
		if scope := c.store.find(e); scope != "" {
			found = append(found, provision.Bytecode{Source: scope, Target: e.target, Folder: path.Join(e.target, e.name)})
		}
		if c.due(e) {
			c.background.Go(func() { c.refresh(e, spec, base.Backend) })
		}
	}
	return found
}

func (c *Cache) entriesOf(spec *resolve.Spec, base *provision.Base, packages provision.Packages) (entries []*entry) {
	if spec.Skill == nil && !spec.Lasts && base.Image.Digest == "" || len(spec.Layout.Skills) != len(spec.View.Folders) {
		return nil
	}
	key := wantKey{view: weak.Make(spec.View), rules: spec.Layout.Rules, skill: resolve.NameOf(spec.Skill), image: base.Image.Digest, session: spec.Lasts}
	if spec.Script != "" {
		key.program = spec.Commands[0][0]
	}
	if conda := packages.Conda(); conda != nil {
		key.conda = conda.ID
	}
	c.mu.Lock()
	entries, known := c.wanted[key]
	c.mu.Unlock()
	if known {
		return entries
	}
	python := packages.Python(base.Image, spec.Commands)
	if python != "" && base.Image.Digest != "" && lacksBytecode(provision.ImageFiles(base.Image), python) {
		entries = append(entries, &entry{target: imageTarget, scope: nameOf(key.image), name: nameOf(python), python: python, image: key.image})
	}
	if python != "" && spec.Skill != nil {
		name := nameOf(key.skill, python, key.image, key.conda)
		entries = append(entries, &entry{target: skillsTarget, scope: scopeOf(spec), name: name, python: python, image: key.image, conda: key.conda, ofSkill: true})
	}
	if python != "" && spec.Lasts {
		// Any skill's script may come to run in it.
		entries = append(entries, &entry{target: skillsTarget, scope: scopeOf(spec)})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted[key] = entries
	return entries
}

// scopeOf names all that decides which of the skills' files a run can read.
func scopeOf(spec *resolve.Spec) string {
	l := spec.Layout
	// Without the socket, a daemon and a single command have the same scopes.
	secret := slices.DeleteFunc(slices.Clone(l.Protected), func(p mounts.Protected) bool {
		if p.As != mounts.Secret {
			return true
		}
		info, err := os.Stat(p.Host)
		return errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().Type() == fs.ModeSocket
	})
	var rules []any
	for _, rule := range spec.Settings.Permissions {
		rules = append(rules, rule.Operations, rule.Paths, rule.Mode)
	}
	return nameOf(l.Tenant, l.Skills, l.PluginFiles, secret, rules)
}

func nameOf(parts ...any) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%#v", parts)))
}

// due reports whether the caller is to refresh an entry, which no other then does.
func (c *Cache) due(e *entry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.next[e.dir()]) {
		return false
	}
	c.next[e.dir()] = time.Now().Add(time.Hour)
	return true
}

func (c *Cache) refresh(e *entry, spec *resolve.Spec, backend *provision.Backend) {
	pause := checkEvery
	if err := c.update(e, spec, backend); err != nil {
		c.state.Log.Debug("cannot make bytecode", "for", resolve.NameOf(spec.Skill), "error", err)
		pause = time.Minute
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next[e.dir()] = time.Now().Add(pause)
}

// Sweep deletes the entries that have not been used for long, or that the store has no room for.
func (c *Cache) Sweep() {
	c.mu.Lock()
	clear(c.wanted)
	for dir, next := range c.next {
		if time.Now().After(next) {
			delete(c.next, dir)
		}
	}
	c.mu.Unlock()
	if err := c.store.sweep(maxStore); err != nil {
		c.state.Log.Warn("cannot delete old bytecode", "error", err)
	}
}
