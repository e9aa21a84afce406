package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"testing"
	"time"

	"skilld/sandbox/internal/contract"
)

// touch is a command that fills a buffer of so many MiB.
func touch(mib int) string {
	return fmt.Sprintf("exec dd if=/dev/zero of=/dev/null bs=%dM count=1 iflag=fullblock", mib)
}

// spin is a command that computes for about d.
func spin(d time.Duration) string {
	const now = "${EPOCHREALTIME//[.,]/}"
	return fmt.Sprintf("end=$((%s + %d)); while ((%s < end)); do :; done", now, d.Microseconds(), now)
}

func TestMemoryIsMeasured(t *testing.T) {
	g := newGroup(t, needTree(t))
	c := startWaiting(t, g, "", touch(24))
	must(t, g.Limit(roomy()))
	_, err := c.finish()
	must(t, err)
	if s := stats(t, g); s.PeakMemory < 24<<20 || s.PeakMemory > 48<<20 || s.OutOfMemory || s.HitPIDs {
		t.Errorf("after using 24 MiB: %+v", s)
	}
}

// On a host with swap, the script would get by if it could use any.
func TestMemoryIsLimited(t *testing.T) {
	g := newGroup(t, needTree(t))
	c := startWaiting(t, g, "", touch(48))
	limits := roomy()
	limits.Memory = 16 << 20
	must(t, g.Limit(limits))
	if _, err := c.finish(); err == nil {
		t.Error("48 MiB fitted in 16")
	}
	if s := stats(t, g); !s.OutOfMemory || s.PeakMemory > 17<<20 {
		t.Errorf("after running out of 16 MiB: %+v", s)
	}
}

func TestPIDsAreCountedBeyondThosePresent(t *testing.T) {
	tree := needTree(t)
	for pids, wantHit := range map[int64]bool{2: false, 1: true} {
		g := newGroup(t, tree)
		// The shell is present; each timeout adds a process. Unlike bash, it does
		// not retry a refused fork.
		c := startWaiting(t, g, "", "exec timeout 60 timeout 60 true")
		limits := roomy()
		limits.PIDs = pids
		must(t, g.Limit(limits))
		_, err := c.finish()
		if hit := stats(t, g).HitPIDs; hit != wantHit || (err != nil) != wantHit {
			t.Errorf("two new processes under a limit of %d: HitPIDs %v, error %v", pids, hit, err)
		}
	}
}

func TestCPUIsCountedFromLimit(t *testing.T) {
	g := newGroup(t, needTree(t))
	startWaiting(t, g, spin(200*time.Millisecond), "")
	warmUp := stats(t, g).CPU
	must(t, g.Limit(roomy()))
	if since := stats(t, g).CPU; warmUp < time.Millisecond || warmUp > slow(time.Second) || since > warmUp/2 {
		t.Errorf("CPU was %v before Limit and %v after", warmUp, since)
	}
}

// checkShare has g ask for cpus, and expects it to get no more than share.
func checkShare(t *testing.T, g *Group, cpus, share float64) {
	t.Helper()
	c := startWaiting(t, g, "", spin(800*time.Millisecond))
	limits := roomy()
	limits.CPUs = cpus
	started := time.Now()
	must(t, g.Limit(limits))
	_, err := c.finish()
	must(t, err)
	wall := time.Since(started)
	if used := stats(t, g).CPU; used <= 0 || used.Seconds() > 2*share*wall.Seconds() {
		t.Errorf("used %v of CPU in %v, with a share of %v", used, wall, share)
	}
}

func TestCPUIsLimited(t *testing.T) {
	tree := needTree(t)
	if !tree.LimitsCPU() {
		t.Skip("the cpu controller is not delegated")
	}
	checkShare(t, newGroup(t, tree), 0.05, 0.05)
}

func TestLowerQuotaOfV1ParentBinds(t *testing.T) {
	tree := needTree(t)
	if tree.v2 || !tree.LimitsCPU() {
		t.Skip("needs the v1 cpu controller")
	}
	parent := newGroup(t, tree)
	limits := roomy()
	limits.CPUs = 0.05
	must(t, parent.Limit(limits))
	inner := &Tree{owner: tree.owner,
		memory: parent.in(tree.memory), pids: parent.in(tree.pids), cpu: parent.in(tree.cpu), cpuacct: parent.in(tree.cpuacct)}
	checkShare(t, newGroup(t, inner), 1, 0.05)
}

func TestLimitRange(t *testing.T) {
	tree := needTree(t)
	for _, test := range []struct {
		limits contract.Limits
		ok     bool
	}{
		{contract.Limits{Memory: 6 << 20, CPUs: 0.01, PIDs: 1}, true},
		{contract.Limits{Memory: 6<<20 + 1, CPUs: 0.001, PIDs: 1}, true},
		{contract.Limits{Memory: math.MaxInt64, CPUs: math.Inf(1), PIDs: math.MaxInt64}, true},
		{contract.Limits{Memory: -1, CPUs: 1, PIDs: 1}, false},
		{contract.Limits{Memory: 6 << 20, CPUs: math.NaN(), PIDs: 1}, false},
		{contract.Limits{Memory: 6 << 20, CPUs: 1}, false},
		{contract.Limits{Memory: 6 << 20, CPUs: 0.0001, PIDs: 1}, !tree.LimitsCPU()},
	} {
		if err := newGroup(t, tree).Limit(test.limits); (err == nil) != test.ok {
			t.Errorf("Limit(%+v) = %v", test.limits, err)
		}
	}
}

func TestRemoveWaitsAndLeavesNothing(t *testing.T) {
	tree := needTree(t)
	g := newGroup(t, tree)
	files := g.files
	c := startWaiting(t, g, "", "")
	time.AfterFunc(30*time.Millisecond, func() { c.stdin.Close() })
	must(t, g.Remove())
	for _, parent := range tree.parents() {
		if exists(parent, g.name) {
			t.Errorf("%s is left", g.in(parent))
		}
	}
	for _, f := range files {
		if _, err := f.Stat(); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("%s is still open", f.Name())
		}
	}
	if _, err := g.Stats(); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("Stats after Remove: %v", err)
	}
}

func TestRemovalGivesUpOnALiveTask(t *testing.T) {
	tree := needTree(t)
	g := newGroup(t, tree)
	startWaiting(t, g, "", "")
	if err := removeWhenEmpty(g.in(tree.pids), time.Now().Add(10*time.Millisecond)); err == nil {
		t.Error("removed a group with a process in it")
	}
}

func TestFailedNewLeavesNothing(t *testing.T) {
	broken := *needTree(t)
	broken.memory, broken.cpuacct = t.TempDir(), "/nonexistent"
	broken.pids, broken.cpu = broken.memory, ""
	if _, err := broken.New(); err == nil {
		t.Fatal("made a group in a missing folder")
	}
	if left, _ := os.ReadDir(broken.memory); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

// BenchmarkColdRun is all that one `skilld run` asks of the package, but joining.
func BenchmarkColdRun(b *testing.B) {
	needTree(b)
	for b.Loop() {
		tree, err := find(b.Context())
		must(b, err)
		tree.Sweep()
		g, err := tree.New()
		must(b, err)
		must(b, g.Limit(roomy()))
		_, err = g.Stats()
		must(b, err)
		must(b, g.Remove())
	}
}
