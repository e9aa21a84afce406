package cgroup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Tree is where this process makes its groups. It is safe for concurrent use.
type Tree struct {
	v2 bool
	// The parent folders by job. On v2 they are all one; cpu is empty where CPU
	// time cannot be limited.
	memory, pids, cpu, cpuacct string
	owner                      owner
	hierarchies                []Hierarchy
}

// Hierarchy is one of cgroup v1.
type Hierarchy struct {
	Name        string // its usual folder
	Controllers string // its mount options
	HasGroups   bool   // a [Group] has a folder in it
}

// Hierarchies returns those in which runtimes look for their limits on v1.
func (t *Tree) Hierarchies() []Hierarchy { return t.hierarchies }

// V2 reports whether the groups are in the unified hierarchy.
func (t *Tree) V2() bool { return t.v2 }

// serial numbers this process's groups.
var serial atomic.Uint64

var found struct {
	sync.Mutex
	tree *Tree
	err  error
}

// Find returns the process's tree, or says why there is none and the remedy.
// It looks once per process. On v2 it may move the process to another cgroup,
// so call it before starting any child: one left behind can make it fail.
func Find(ctx context.Context) (*Tree, error) {
	found.Lock()
	defer found.Unlock()
	if found.tree != nil || found.err != nil {
		return found.tree, found.err
	}
	tree, err := find(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err() // says nothing of the host, so it is not kept
	}
	found.tree, found.err = tree, err
	return tree, err
}

func find(ctx context.Context) (*Tree, error) {
	self, err := ownIdentity()
	if err != nil {
		return nil, err
	}
	places, err := ownPlaces()
	if err != nil {
		return nil, err
	}
	var tree *Tree
	if _, ok := places["memory"]; ok {
		tree, err = findV1(places)
	} else if own, ok := places[unified]; ok {
		tree, err = findV2(ctx, own)
	} else {
		err = errors.New("no mount shows skilld's own cgroup; mount cgroup2 on /sys/fs/cgroup")
	}
	if err != nil {
		return nil, err
	}
	tree.owner = self
	return tree, nil
}

// Name is "cgroup-v1" or "cgroup-v2".
func (t *Tree) Name() string {
	if t.v2 {
		return "cgroup-v2"
	}
	return "cgroup-v1"
}

// LimitsCPU reports whether [Group.Limit] enforces the CPU limit. If not, the
// caller must. CPU time is measured either way.
func (t *Tree) LimitsCPU() bool { return t.cpu != "" }

// parents lists each parent folder once, since controllers can share one.
func (t *Tree) parents() []string {
	var dirs []string
	for _, dir := range []string{t.memory, t.pids, t.cpu, t.cpuacct} {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// checkSwap fails if the host has swap and dir lacks the file that limits it.
func checkSwap(dir, file string) error {
	if exists(dir, file) {
		return nil
	}
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return fmt.Errorf("sysinfo: %w", err)
	}
	if info.Totalswap == 0 {
		return nil
	}
	return fmt.Errorf("the host has swap, and its cgroups cannot limit it (no %s); boot with swapaccount=1, or turn swap off", file)
}
