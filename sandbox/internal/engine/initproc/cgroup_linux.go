package initproc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/supervise"
	"skilld/sandbox/internal/watch"
)

const cgroupRoot = "/sys/fs/cgroup/"

// cgroup reads the container's own cgroup, which the engine has set up.
type cgroup struct {
	*watch.Cgroup
	ownBefore time.Duration // init's CPU time when the script started
}

func openCgroup(root string) (g *cgroup, err error) {
	g = &cgroup{}
	if err = unix.Access(root+"cgroup.controllers", unix.F_OK); err == nil {
		g.Cgroup, err = watch.OpenCgroup(true, root, root, root)
	} else if errors.Is(err, fs.ErrNotExist) {
		g.Cgroup, err = watch.OpenCgroup(false, root+"memory", root+"pids", root+"cpuacct")
	}
	if err == nil {
		_, err = g.Stats()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the container has no usable cgroup (%w), so its limits can be neither confirmed nor measured; "+
			"enable that cgroup controller, or if the runtime hides cgroups, as gVisor does, choose another", err)
	}
	if err != nil {
		return nil, supervise.Unenforceable(err)
	}
	return g, nil
}

func (g *cgroup) name() string {
	if g.V1 {
		return "cgroup-v1"
	}
	return "cgroup-v2"
}

// begin fails unless the limits are in force.
func (g *cgroup) begin(limits contract.Limits) error {
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return fmt.Errorf("sysinfo: %w", err)
	}
	var unread error
	setting := func(name string) string {
		text, err := read(cgroupRoot + name)
		unread = cmp.Or(unread, err)
		return text
	}
	if err := confirm(limits, !g.V1, host.Totalswap > 0, setting); err != nil || unread != nil {
		return cmp.Or(unread, err)
	}
	g.ownBefore = ownCPU()
	return g.Begin()
}

// confirm compares the cgroup's settings with the limits.
func confirm(limits contract.Limits, v2, hasSwap bool, setting func(name string) string) error {
	var memory, swap, pids, quota, period string
	mostSwap := limits.Memory // v1 counts memory and swap together
	if v2 {
		memory, swap, mostSwap, pids = setting("memory.max"), setting("memory.swap.max"), 0, setting("pids.max")
		quota, period, _ = strings.Cut(setting("cpu.max"), " ")
	} else {
		memory, swap = setting("memory/memory.limit_in_bytes"), setting("memory/memory.memsw.limit_in_bytes")
		pids, quota, period = setting("pids/pids.max"), setting("cpu/cpu.cfs_quota_us"), setting("cpu/cpu.cfs_period_us")
	}
	atMost := func(text string, most int64) bool {
		n, err := strconv.ParseInt(text, 10, 64)
		return err == nil && n >= 0 && n <= most
	}
	microseconds, _ := strconv.ParseFloat(period, 64)
	switch {
	case !atMost(memory, limits.Memory):
		return fmt.Errorf("the engine did not apply the memory limit: the container has %q", memory)
	case hasSwap && !atMost(swap, mostSwap):
		return errors.New("the engine did not keep the container from swap; boot with swapaccount=1, or turn swap off")
	case !atMost(pids, limits.PIDs):
		return fmt.Errorf("the engine did not apply the process limit: the container has %q", pids)
	case !atMost(quota, int64(limits.CPUs*microseconds)+1):
		return fmt.Errorf("the engine did not apply the CPU limit: the container has %q", quota)
	}
	return nil
}

// stats leaves out the CPU time that init spends on carrying streams and measuring.
func (g *cgroup) stats() (watch.Stats, error) {
	stats, err := g.Stats()
	stats.CPU = max(stats.CPU-(ownCPU()-g.ownBefore), 0)
	return stats, err
}

func ownCPU() time.Duration {
	var own unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &own)
	return time.Duration(own.Nano())
}

// withMaxOOMScore has what start starts be killed before us when memory runs out.
func withMaxOOMScore(score *os.File, start func()) {
	before := make([]byte, 16)
	n, _ := score.ReadAt(before, 0)
	_, _ = score.WriteAt([]byte("1000"), 0)
	start()
	_, _ = score.WriteAt(before[:n], 0)
}
