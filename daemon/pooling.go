package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"skilld/daemon/internal/pool"
	"skilld/daemon/internal/state"
	"skilld/daemon/internal/workspace"
	"skilld/mounts"
)

// A daemon answers each run by preparing a sandbox for the next one like it.
// A named workspace is attached when the sandbox is claimed, so that any can
// claim it. Where backend or layout does not allow that, it is mounted ahead.

// answerFirst holds background work back until the answer to a run is out.
const answerFirst = 2 * time.Millisecond

// poolKey is all that a sandbox is made from, but for what is on disk.
type poolKey struct {
	generation *state.Snapshot
	skills     *state.View
	settings   string
	image      string
	extras     string
	throwaway  bool
	workspace  mounts.Workspace // a named one that is mounted ahead
}

// parked is a sandbox that waits for its run.
type parked struct {
	built
	throwaway *workspace.Workspace
	// stamp tells whether the paths still lead to what was mounted. A mount keeps
	// its inode, so the number cannot have been reused.
	paths []string
	stamp []identity
}

// order is what it takes to make another sandbox like a run's.
type order struct {
	key     poolKey
	backend *backend
	profile string
	outfit  outfit
	layout  mounts.Layout
}

func (s *Service) newPool(size int) *pool.Pool[poolKey, *parked] {
	if !s.options.LongLived {
		size = 0
	}
	return pool.New[poolKey](pool.Options{Size: size, MaxAge: time.Minute, Delay: answerFirst}, s.unpark)
}

func (r *run) newOrder(b *backend, p *prepared, layout mounts.Layout) *order {
	key := poolKey{r.snap, r.skillView, r.record.PolicyHash, p.image.Digest, fmt.Sprint(p.extras), r.request.Workspace == "", layout.Workspace}
	if p.features.Attach && layout.Attachable() {
		key.workspace = mounts.Workspace{}
	}
	return &order{key: key, backend: b, profile: r.caller.Profile, outfit: p.outfit, layout: layout}
}

// claim returns a parked sandbox for the order, if there is one that is up to date.
func (s *Service) claim(ctx context.Context, o *order) *parked {
	if o.layout.Dir != "" {
		return nil
	}
	p, found := s.pool.Take(ctx, o.key)
	switch {
	case !found:
		s.metrics.claimed("miss")
		return nil
	case !p.box.Alive() || !slices.Equal(p.stamp, stampOf(p.paths)) || !p.attach(o.layout.Workspace):
		s.metrics.claimed("stale")
		s.background.Go(func() { s.unpark(p) })
		return nil
	}
	s.metrics.claimed("hit")
	return p
}

// attach mounts the workspace, if that is still to do. If it reports false,
// the run builds a sandbox of its own, and meets any cause again.
func (p *parked) attach(w mounts.Workspace) bool {
	if len(p.plan.Later()) == 0 {
		return true
	}
	late, ok := p.plan.Attach(w)
	return ok && p.box.Attach(late) == nil
}

// reorder has the next sandbox made, and drops those that no run can claim any more.
func (s *Service) reorder(o *order) {
	if o.key.generation != s.snapshot() || o.layout.Dir != "" {
		return
	}
	s.pool.Drop(func(key poolKey) bool { return key.skills.All != o.key.skills.All })
	s.pool.Order(o.key, func() (*parked, error) { return s.park(*o) })
}

// park takes no hold on a named workspace, an image or packages, so all can be
// removed meanwhile. The claim would notice.
func (s *Service) park(o order) (_ *parked, err error) {
	p := &parked{}
	o.layout.Workspace = o.key.workspace
	if o.key.throwaway {
		if p.throwaway, err = s.state.Workspaces.Ephemeral(o.profile, workspace.NewRunID()); err != nil {
			return nil, err
		}
		o.layout.Workspace = state.FoldersOf(p.throwaway)
	}
	p.paths = o.hostPaths()
	p.stamp = stampOf(p.paths)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if p.built, err = build(ctx, o.backend, o.outfit, o.layout); err == nil && !slices.Equal(p.stamp, stampOf(p.paths)) {
		err = errors.New("a mounted path changed")
	}
	if err != nil {
		s.state.Log.Debug("cannot prepare a sandbox ahead", "error", err)
		s.unpark(p)
		return nil, err
	}
	return p, nil
}

func (s *Service) unpark(p *parked) {
	if p.box != nil {
		if err := p.box.Close(); err != nil {
			s.state.Log.Warn("cannot remove a sandbox", "error", err)
		}
	}
	if p.throwaway != nil {
		s.state.Release(p.throwaway)
	}
}

// hostPaths lists what a sandbox shows or covers, as it is spelled. The skills'
// folders are left out: a change to one makes a new view.
func (o *order) hostPaths() []string {
	w := o.layout.Workspace
	paths := []string{w.Work, w.Uploads, w.Outputs, w.Tmp, w.Home}
	for _, m := range o.layout.Mounts {
		paths = append(paths, m.Host)
	}
	// Only an operator's mount can hold these, and there may be one for each skill.
	if len(o.layout.Mounts) > 0 {
		for _, p := range o.layout.Protected {
			paths = append(paths, p.Host)
		}
	}
	for _, p := range o.key.generation.Protected {
		paths = append(paths, p.Host)
	}
	for _, m := range o.outfit.extras {
		paths = append(paths, m.Source)
	}
	for _, entry := range o.outfit.image.Root.Entries {
		if entry.Source != "" {
			paths = append(paths, entry.Source)
		}
	}
	return paths
}

// identity has a file's owner too, since a mount is mapped to that.
type identity struct {
	device, inode uint64
	uid, gid      uint32
}

func stampOf(paths []string) []identity {
	stamp := make([]identity, len(paths))
	for i, path := range paths {
		if st := new(syscall.Stat_t); path != "" && syscall.Stat(path, st) == nil {
			stamp[i] = identity{uint64(st.Dev), st.Ino, st.Uid, st.Gid} //nolint:unconvert // it is narrower on macOS
		}
	}
	return stamp
}
