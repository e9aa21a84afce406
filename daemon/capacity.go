package daemon

import (
	"cmp"
	"math"

	"github.com/docker/go-units"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/queue"
)

// capacity returns what the queue may hand out. Only a daemon has callers to
// share the host between.
func (s *Service) capacity(c config.Capacity) queue.Capacity {
	if !s.options.LongLived {
		return queue.Capacity{Runs: math.MaxInt, Memory: math.MaxInt64, Wait: c.Wait}
	}
	// Even the smallest host can run one script with the default limit.
	return queue.Capacity{Runs: c.Runs, Memory: cmp.Or(c.Memory, max(hostMemory(), units.GiB)), Waiting: c.Queue, Wait: c.Wait}
}
