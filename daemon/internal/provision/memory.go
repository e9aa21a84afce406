package provision

import (
	"fmt"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/docker/go-units"

	"skilld/internal/regular"
)

// cgroupRoom returns the memory that skilld's cgroup leaves for the sandboxes beneath
// it. Past the cgroup's limit, the kernel may kill skilld in place of a script.
func cgroupRoom() (int64, error) {
	limit, err := memlimit.FromCgroup()
	if regular.HostFault(err) {
		return 0, fmt.Errorf("read the memory limit of skilld's cgroup: %w", err)
	} else if err != nil {
		return math.MaxInt64, nil // there is no limit, or no cgroup to be seen
	}
	own := min(max(limit/4, 64*units.MiB), 512*units.MiB, limit/2)
	return int64(limit - own), nil
}
