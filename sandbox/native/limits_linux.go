package native

import (
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"skilld/sandbox"
	"skilld/sandbox/internal/hardening"
	"skilld/sandbox/internal/watch"
)

// cpuBurst is how much of its CPU allowance a script can save up under the
// watchdog. It matches a cgroup's period.
const cpuBurst = 100 * time.Millisecond

// limiter keeps one run within its limits, and measures it: by the cgroup as far
// as there is one, and otherwise as a watchdog over the sandbox's /proc.
type limiter struct {
	sandbox.Limits
	sb        *nativeSandbox
	disk      *watch.Disk
	rlimits   map[int]unix.Rlimit
	throttles bool // CPU falls to the watchdog

	usage   sandbox.Usage
	hitPIDs bool

	sampled    time.Time
	sampledCPU time.Duration
	credit     time.Duration
	paused     bool
}

func (s *nativeSandbox) newLimiter(limits sandbox.Limits) (*limiter, error) {
	l := &limiter{Limits: limits, sb: s, disk: watch.NewDisk(s.mounts, limits.Disk), sampled: time.Now()}
	l.usage.EnforcedBy = s.features.EnforcedBy
	l.throttles = (s.group == nil || !s.cgroups.LimitsCPU()) && limits.CPUs < float64(runtime.NumCPU())
	l.credit = l.allowance(cpuBurst)

	var fileSize, processes int64
	if size, known := l.disk.FileSizeLimit(); known {
		fileSize = size
	}
	if s.group == nil {
		processes = limits.PIDs
	}
	var err error
	if l.rlimits, err = hardening.Rlimits(fileSize, processes); err != nil || s.group == nil {
		return l, err
	}
	return l, s.group.Limit(limits)
}

// check is called every few milliseconds, and names a limit that is exceeded.
func (l *limiter) check() (sandbox.Status, error) {
	outOfMemory, err := l.measure()
	switch {
	case err != nil:
		return "", err
	case outOfMemory:
		return sandbox.OutOfMemory, nil
	case l.disk.Exceeded(l.unlinked):
		return sandbox.DiskLimit, nil
	}
	if l.throttles {
		l.throttle()
	}
	return "", nil
}

func (l *limiter) unlinked(onDevice func(uint64) bool) (int64, bool) {
	return l.sb.procs().Unlinked(func(device uint64) bool { return onDevice(device) || slices.Contains(l.sb.viewDevices, device) })
}

// finish fills in the usage, and names a limit that was exceeded since the last check.
func (l *limiter) finish(result *sandbox.Result) (exceeded sandbox.Status, err error) {
	outOfMemory, err := l.measure()
	result.Usage, result.HitPIDs = l.usage, l.hitPIDs
	switch {
	case outOfMemory:
		exceeded = sandbox.OutOfMemory
	case result.Status == "" && l.disk.ExceededAtEnd():
		exceeded = sandbox.DiskLimit
	}
	return exceeded, err
}

// addTotals takes what the kernel counted for the reaped processes, which
// covers a run too short for the watchdog to have seen.
func (l *limiter) addTotals(cpu time.Duration, largestProcess int64) {
	if l.sb.group == nil {
		l.usage.CPU = max(l.usage.CPU, cpu)
		l.usage.PeakMemory = max(l.usage.PeakMemory, largestProcess)
	}
}

func (l *limiter) measure() (outOfMemory bool, err error) {
	if l.sb.group != nil {
		stats, err := l.sb.group.Stats()
		l.usage.CPU, l.usage.PeakMemory, l.hitPIDs = stats.CPU, stats.PeakMemory, stats.HitPIDs
		return stats.OOMKilled, err
	}
	var shm unix.Statfs_t
	if err := unix.Fstatfs(int(l.sb.shm.Fd()), &shm); err != nil {
		return false, err
	}
	// A kilobyte is about what the kernel spends on an empty file.
	inFiles := int64(shm.Blocks-shm.Bfree)*shm.Bsize + int64(shm.Files-shm.Ffree)<<10
	sample := l.sb.procs().Sample(max(l.usage.PeakMemory, l.Memory/2) - inFiles)
	memory := sample.Memory + inFiles
	if memory > l.Memory {
		// Pages are counted again when those who shared them exit during a sample.
		memory = min(memory, l.sb.procs().Sample(0).Memory+inFiles)
	}
	l.usage.CPU = max(l.usage.CPU, sample.CPU)
	l.usage.PeakMemory = max(l.usage.PeakMemory, memory)
	l.hitPIDs = l.hitPIDs || sample.Tasks >= l.PIDs
	return memory > l.Memory, nil
}

// throttle pauses the script while it has used more CPU than time has earned it.
func (l *limiter) throttle() {
	now := time.Now()
	l.credit += l.allowance(now.Sub(l.sampled)) - (l.usage.CPU - l.sampledCPU)
	l.credit = min(l.credit, l.allowance(cpuBurst))
	l.sampled, l.sampledCPU = now, l.usage.CPU
	switch {
	case l.credit < 0: // again on each check, as a timer can wake a stopped process
		l.sb.init.SignalAll(unix.SIGSTOP)
	case l.paused:
		l.sb.init.SignalAll(unix.SIGCONT)
	}
	l.paused = l.credit < 0
}

func (l *limiter) allowance(wall time.Duration) time.Duration {
	return time.Duration(float64(wall) * l.CPUs)
}
