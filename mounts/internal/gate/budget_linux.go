package gate

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxDescriptors bounds what one script can make the daemon hold.
const maxDescriptors = 4096

// allHeld counts the descriptors in every gate's budget.
var allHeld atomic.Int64

// budget counts the descriptors that outlive a request. One gate gets at most a
// quarter of the process's limit, and all gates together half.
type budget struct {
	held, most, mostInAll int64
}

func newBudget() budget {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return budget{most: int64(min(limit.Cur/4, maxDescriptors)), mostInAll: int64(limit.Cur / 2)}
}

func (b *budget) open(open func() (int, error)) (int, error) {
	if b.held >= b.most {
		return -1, unix.EMFILE
	}
	if allHeld.Load() >= b.mostInAll {
		return -1, unix.ENFILE
	}
	fd, err := open()
	if err == nil {
		b.held++
		allHeld.Add(1)
	}
	return fd, err
}

func (b *budget) close(fd int) {
	_ = unix.Close(fd)
	b.held--
	allHeld.Add(-1)
}
