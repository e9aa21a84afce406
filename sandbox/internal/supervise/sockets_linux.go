package supervise

import (
	"context"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/watch"
)

// SocketMemory returns the monitors that a cgroup needs for its memory limit to cover
// socket buffers: one on v1, and none on v2.
func SocketMemory(group *watch.Cgroup, procs watch.Procs, limit int64) []Monitor {
	if !group.V1 {
		return nil
	}
	return []Monitor{{Check: func(context.Context) (contract.Status, error) {
		over, err := group.OverWithSockets(procs, limit)
		return statusIf(over, contract.OutOfMemory), err
	}}}
}
