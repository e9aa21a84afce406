package cgroup

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestFind(t *testing.T) {
	tree, err := Find(t.Context())
	got := "watchdog"
	if err == nil {
		got = tree.Name()
	}
	t.Logf("%s, error %v\nfrom %sto %s", got, err, before, ownCgroups())
	if want := os.Getenv("SKILLD_TEST_ENFORCED_BY"); want != "" && got != want {
		t.Fatalf("found %s, want %s", got, want)
	}
	if err != nil {
		if ownCgroups() != before {
			t.Error("a failed Find moved the process")
		}
		if !strings.Contains(err.Error(), "; ") {
			t.Error("the error has no remedy")
		}
		return
	}
	if want := os.Getenv("SKILLD_TEST_LIMITS_CPU"); want != "" && want != strconv.FormatBool(tree.LimitsCPU()) {
		t.Errorf("LimitsCPU = %v", tree.LimitsCPU())
	}
	places, err := ownPlaces()
	must(t, err)
	own := places["memory"].dir
	if tree.v2 {
		own = strings.TrimSuffix(places[unified].dir, "/"+leaf)
	}
	if tree.memory != own {
		t.Errorf("groups go in %s, not in the process's own %s", tree.memory, own)
	}
}

func TestSweepTakesOnlyTheGroupsOfTheDead(t *testing.T) {
	tree := needTree(t)
	own := newGroup(t, tree)
	other := startSkilld(t, "")
	name := filepath.Base(other.first)
	check := func(name string, want bool) {
		t.Helper()
		tree.Sweep()
		for _, parent := range tree.parents() {
			if exists(parent, name) != want {
				t.Errorf("%s in %s: kept is %v", name, parent, !want)
			}
		}
	}
	check(name, true)
	other.kill()
	check(name, false)
	check(own.name, true)

	dead, _ := ownerOf(name)
	reused, foreign := tree.owner, dead
	reused.started--
	foreign.namespace++
	for name, kept := range map[string]bool{reused.groupName(1): false, foreign.groupName(1): true, name + ".scope": true} {
		for _, parent := range tree.parents() {
			must(t, os.Mkdir(filepath.Join(parent, name), 0o755))
			t.Cleanup(func() { _ = unix.Rmdir(filepath.Join(parent, name)) })
		}
		check(name, kept)
	}
}

// subtree returns an empty v2 cgroup, as one would be delegated.
func subtree(t *testing.T) string {
	t.Helper()
	tree := needTree(t)
	if !tree.v2 {
		t.Skip("needs cgroup v2")
	}
	dir := newGroup(t, tree).in(tree.memory)
	t.Cleanup(func() {
		children, _ := filepath.Glob(dir + "/skilld-*")
		for _, child := range children {
			must(t, removeWhenEmpty(child, time.Now().Add(removeWait)))
		}
	})
	return dir
}

func TestAloneInADelegatedCgroup(t *testing.T) {
	dir := subtree(t)
	c := startSkilld(t, dir)
	if filepath.Dir(c.first) != dir {
		t.Fatalf("started in %s, it answered %s", dir, c.first)
	}
	if pids, _ := words(dir, leaf+"/cgroup.procs"); len(pids) != 1 || pids[0] != strconv.Itoa(c.Process.Pid) {
		t.Errorf("the leaf holds %v, want %d", pids, c.Process.Pid)
	}
}

func TestNoOtherProcessIsMoved(t *testing.T) {
	dir := subtree(t)
	other := start(t, exec.Command("sh", "-c", "echo ready; read x"))
	must(t, write(dir, "cgroup.procs", other.Process.Pid))
	c := startSkilld(t, dir)
	t.Log(c.first) // a scope of its own, or a refusal
	if strings.HasPrefix(c.first, dir) || strings.HasSuffix(c.first, "moved=true") {
		t.Error("it should have left with a scope, or stayed and failed")
	}
	c.kill()
	pids, _ := words(dir, "cgroup.procs")
	enabled, _ := words(dir, "cgroup.subtree_control")
	if len(pids) != 1 || len(enabled) > 0 || exists(dir, leaf) {
		t.Errorf("the cgroup changed: processes %v, controllers %v, leaf %v", pids, enabled, exists(dir, leaf))
	}
}

// A process can arrive after the check that skilld is alone.
func TestFailedAdoptionIsUndone(t *testing.T) {
	dir := subtree(t)
	places, err := ownPlaces()
	must(t, err)
	must(t, write(dir, "cgroup.procs", 0))
	t.Cleanup(func() { must(t, write(places[unified].dir, "cgroup.procs", 0)) })
	start(t, exec.Command("sh", "-c", "echo ready; read x"))
	inside := ownCgroups()

	if _, err := adopt(dir, true); !errors.Is(err, unix.EBUSY) {
		t.Errorf("adopting a shared cgroup: %v", err)
	}
	enabled, _ := words(dir, "cgroup.subtree_control")
	if ownCgroups() != inside || len(enabled) > 0 || exists(dir, leaf) {
		t.Errorf("left the process in %s, controllers %v, leaf %v", ownCgroups(), enabled, exists(dir, leaf))
	}
}

func TestSwapThatCannotBeLimitedIsRefused(t *testing.T) {
	swaps, _ := os.ReadFile("/proc/swaps")
	hasSwap := strings.Count(string(swaps), "\n") > 1
	if err := (&Group{tree: &Tree{memory: t.TempDir()}}).limitSwap(swapV2, 0); (err != nil) != hasSwap {
		t.Errorf("with no %s and swap %v: %v", swapV2, hasSwap, err)
	}
}

func TestSilentBusIsGivenUp(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "a, bus")
	listener, err := net.Listen("unix", socket)
	must(t, err)
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := dial(ctx, socket); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
}
