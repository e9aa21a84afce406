package run

import (
	"github.com/docker/go-units"

	"skilld/daemon/internal/provision"
	"skilld/internal/refusal"
)

// fitLimits lowers the spec's limits to the room that the workspace's quota and the
// backend have. A run in a full workspace can still delete.
func (r *run) fitLimits(b *provision.Backend) error {
	limits := r.spec.Limits
	if r.report.AtQuota = r.room < limits.Disk; r.report.AtQuota {
		limits.Disk = max(r.room, 1)
	}
	if r.report.AtCgroup = b.Memory < limits.Memory; r.report.AtCgroup {
		if r.spec.AskedMemory {
			return refusal.Forbidden.Errorf("limit_exceeded", "the run's memory limit of %s is above the %s that skilld's own cgroup has room for",
				units.BytesSize(float64(limits.Memory)), units.BytesSize(float64(b.Memory)))
		}
		limits.Memory = b.Memory
	}
	r.report.Limits = limits
	return nil
}
