package initproc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/engine/wire"
)

const cgroupRoot = "/sys/fs/cgroup/"

// cgroup reads the container's own cgroup, which the engine has set up.
type cgroup struct {
	v2 bool
	// These stay open, as the script can lower our limit of descriptors.
	cpu, memory, oomKills, refusedForks counter

	cpuUnit, cpuBefore time.Duration
	peak               int64
}

type counter struct {
	fd  int
	key string // the word before the number, if any
}

func (c counter) read() int64 {
	var buf [1024]byte
	n, _ := unix.Pread(c.fd, buf[:], 0)
	for line := range strings.Lines(string(buf[:max(n, 0)])) {
		if number, ok := strings.CutPrefix(line, c.key); ok {
			value, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
			return value
		}
	}
	return 0
}

func openCgroup() (*cgroup, error) {
	var errs []error
	open := func(name, key string) counter {
		fd, err := unix.Open(cgroupRoot+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil || !strings.Contains(read(cgroupRoot+name), key) {
			errs = append(errs, fmt.Errorf("the container has no usable %s, so its limits can be neither confirmed nor measured; "+
				"enable that cgroup controller, or if the runtime hides cgroups, as gVisor does, choose another", cgroupRoot+name))
		}
		return counter{fd, key}
	}
	g := &cgroup{v2: unix.Access(cgroupRoot+"cgroup.controllers", unix.F_OK) == nil}
	if g.v2 {
		peak := "memory.peak"
		if read(cgroupRoot+peak) == "" {
			peak = "memory.current" // before Linux 5.19
		}
		g.cpu, g.cpuUnit = open("cpu.stat", "usage_usec "), time.Microsecond
		g.memory, g.oomKills = open(peak, ""), open("memory.events", "oom_kill ")
		g.refusedForks = open("pids.events", "max ")
	} else {
		g.cpu, g.cpuUnit = open("cpuacct/cpuacct.usage", ""), time.Nanosecond
		g.memory, g.oomKills = open("memory/memory.max_usage_in_bytes", ""), open("memory/memory.oom_control", "oom_kill ")
		g.refusedForks = open("pids/pids.events", "max ")
	}
	if len(errs) > 0 {
		return nil, errs[0]
	}
	return g, nil
}

func (g *cgroup) name() string {
	if g.v2 {
		return "cgroup-v2"
	}
	return "cgroup-v1"
}

// begin fails unless the limits are in force.
func (g *cgroup) begin(limits contract.Limits) error {
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return fmt.Errorf("sysinfo: %w", err)
	}
	setting := func(name string) string { return read(cgroupRoot + name) }
	if err := confirm(limits, g.v2, host.Totalswap > 0, setting); err != nil {
		return err
	}
	g.cpuBefore = g.scriptCPU()
	return nil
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

// scriptCPU leaves out what we spend on carrying streams and watching.
func (g *cgroup) scriptCPU() time.Duration {
	var own unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &own)
	return time.Duration(g.cpu.read())*g.cpuUnit - time.Duration(own.Nano())
}

// outOfMemory is called every few milliseconds, and once at the end.
func (g *cgroup) outOfMemory() bool {
	g.peak = max(g.peak, g.memory.read())
	return g.oomKills.read() > 0
}

func (g *cgroup) usage(exited *wire.Exited) {
	exited.CPU, exited.PeakMemory = max(g.scriptCPU()-g.cpuBefore, 0), g.peak
	exited.HitPIDs = g.refusedForks.read() > 0
}

// withMaxOOMScore has what start starts be killed before us when memory runs out.
func withMaxOOMScore(score *os.File, start func()) {
	before := make([]byte, 16)
	n, _ := score.ReadAt(before, 0)
	_, _ = score.WriteAt([]byte("1000"), 0)
	start()
	_, _ = score.WriteAt(before[:n], 0)
}
