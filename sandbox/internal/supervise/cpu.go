package supervise

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
)

// cpuBurst is how much of its CPU allowance a script can save up. It matches a
// cgroup's period.
const cpuBurst = 100 * time.Millisecond

// Throttle keeps the CPU limit where no cgroup does. It pauses the script while
// that has used more CPU than time has earned it.
func Throttle(cpus float64, used func() (time.Duration, error), signalAll func(unix.Signal)) Monitor {
	allowance := func(wall time.Duration) time.Duration { return time.Duration(float64(wall) * cpus) }
	credit, checked, usedBefore := allowance(cpuBurst), time.Now(), time.Duration(0)
	return Monitor{Check: func(context.Context) (contract.Status, error) {
		total, err := used()
		if err != nil {
			return "", err
		}
		now, paused := time.Now(), credit < 0
		total = max(total, usedBefore) // a sample can miss a process that is being reaped
		credit = min(credit+allowance(now.Sub(checked))-(total-usedBefore), allowance(cpuBurst))
		checked, usedBefore = now, total
		switch {
		case credit < 0: // again on each check, as a timer can wake a stopped process
			signalAll(unix.SIGSTOP)
		case paused:
			signalAll(unix.SIGCONT)
		}
		return "", nil
	}}
}
