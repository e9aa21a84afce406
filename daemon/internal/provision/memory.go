package provision

import (
	"errors"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/docker/go-units"
	"github.com/hashicorp/go-hclog"
)

// cgroupRoom returns the memory that skilld's cgroup leaves for the sandboxes beneath
// it. Past the cgroup's limit, the kernel may kill skilld in place of a script.
func cgroupRoom(log hclog.Logger) int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		if !errors.Is(err, memlimit.ErrNoLimit) {
			log.Debug("found no limit of memory on skilld's cgroup", "because", err)
		}
		return math.MaxInt64
	}
	own := min(max(limit/4, 64*units.MiB), 512*units.MiB, limit/2)
	return int64(limit - own)
}
