package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
)

const (
	swapV2 = "memory.swap.max"
	// leaf holds skilld itself, because a cgroup other than the root cannot both
	// hold processes and give controllers to its children.
	leaf = "skilld-self"
)

func findV2(ctx context.Context, own place) (*Tree, error) {
	if filepath.Base(own.path) == leaf && exists(own.dir, "../cgroup.procs") {
		// A skilld has made room here already, and this one descends from it.
		return adopt(filepath.Dir(own.dir), false)
	}
	tree, err := claim(ctx, own)
	if err == nil {
		return tree, nil
	}
	return escalate(ctx, own, err)
}

// claim makes a tree of the cgroup that the process is in.
func claim(ctx context.Context, own place) (*Tree, error) {
	isRoot := !exists(own.dir, "cgroup.type")
	if isRoot {
		return adopt(own.dir, false)
	}
	if err := writable(own.dir); err != nil {
		return nil, err
	}
	if keptBySystemd(ctx, own) {
		return nil, fmt.Errorf("systemd has not delegated %s", own.dir)
	}
	if !alone(own.dir) {
		return nil, fmt.Errorf("skilld shares the cgroup %s with other processes", own.dir)
	}
	return adopt(own.dir, true)
}

func alone(dir string) bool {
	pids, _ := words(dir, "cgroup.procs")
	return slices.Equal(slices.Compact(pids), []string{strconv.Itoa(os.Getpid())})
}

// offered returns the controllers of use that dir can give to its children.
func offered(dir string) ([]string, error) {
	have, err := words(dir, "cgroup.controllers")
	if err != nil {
		return nil, err
	}
	controllers := []string{"memory", "pids"}
	for _, controller := range controllers {
		if !slices.Contains(have, controller) {
			return nil, fmt.Errorf("the cgroup %s lacks the %s controller", dir, controller)
		}
	}
	if slices.Contains(have, "cpu") {
		controllers = append(controllers, "cpu")
	}
	return controllers, nil
}

// adopt turns on the controllers for dir's children, after moving the process
// into the leaf if asked. On failure it puts all back.
func adopt(dir string, vacate bool) (_ *Tree, err error) {
	// Starting a child in a group takes write access to the common ancestor.
	if err := writable(filepath.Join(dir, "cgroup.procs")); err != nil {
		return nil, err
	}
	controllers, err := offered(dir)
	if err != nil {
		return nil, err
	}
	enabled, err := words(dir, "cgroup.subtree_control")
	if err != nil {
		return nil, err
	}

	// The leaf also shows which files a group will have. The root is shared, so
	// there it takes a name that no other skilld is using.
	child := filepath.Join(dir, leaf)
	if !vacate {
		self, err := ownIdentity()
		if err != nil {
			return nil, err
		}
		child = filepath.Join(dir, self.groupName(0))
	}
	if err := os.Mkdir(child, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	defer func() {
		if err != nil && vacate {
			err = errors.Join(err, write(dir, "cgroup.procs", 0))
		}
		if err != nil || !vacate {
			_ = unix.Rmdir(child) // fails only if it is not ours alone
		}
	}()
	if vacate {
		if err := write(child, "cgroup.procs", 0); err != nil {
			return nil, err
		}
	}

	var added []string
	defer func() {
		if err != nil && len(added) > 0 {
			err = errors.Join(err, write(dir, "cgroup.subtree_control", "-"+strings.Join(added, " -")))
		}
	}()
	for _, controller := range controllers {
		if slices.Contains(enabled, controller) {
			continue
		}
		// The kernel may refuse cpu while real-time tasks run; the rest still serve.
		if err := write(dir, "cgroup.subtree_control", "+"+controller); err == nil {
			added = append(added, controller)
		} else if controller != "cpu" {
			return nil, err
		}
	}
	if err := checkSwap(child, swapV2); err != nil {
		return nil, err
	}
	t := &Tree{v2: true, memory: dir, pids: dir, cpuacct: dir}
	if exists(child, "cpu.max") {
		t.cpu = dir
	}
	return t, nil
}

func (g *Group) openV2() (err error) {
	parent := g.tree.memory
	if g.dir, err = g.keep(parent, ".", unix.O_DIRECTORY); err != nil {
		return err
	}
	g.openLimits(parent, swapV2, "memory.max", "cpu.max")
	return write(g.in(parent), "memory.oom.group", 1)
}

func (g *Group) limitV2(l contract.Limits) error {
	// Swap comes first, or lowering memory.max could push pages out to it.
	if err := g.limitSwap(swapV2, 0); err != nil {
		return err
	}
	if err := g.set(g.tree.memory, "memory.max", l.Memory); err != nil {
		return err
	}
	if !g.tree.LimitsCPU() {
		return nil
	}
	quota, period, err := bandwidth(l.CPUs)
	if err != nil {
		return err
	}
	return g.set(g.tree.cpu, "cpu.max", fmt.Sprintf("%d %d", quota, period))
}
