package supervise

import (
	"context"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/watch"
)

// Disk keeps the limit on what a run adds to its writable mounts.
type Disk struct{ meter *watch.Disk }

// NewDisk takes the baseline. Call it just before the script starts.
func NewDisk(mounts []contract.Mount, limit int64) (Disk, error) {
	meter, err := watch.NewDisk(mounts, limit)
	return Disk{meter}, Unenforceable(err)
}

// FileSizeLimit returns the script's RLIMIT_FSIZE, or 0 for none.
func (d Disk) FileSizeLimit() int64 { return d.meter.FileSizeLimit() }

// Monitor returns the limit's monitor. Only the backend can see the deleted files
// that the script holds.
func (d Disk) Monitor(unlinked watch.Unlinked) Monitor {
	return Monitor{
		Check: func(ctx context.Context) (contract.Status, error) {
			exceeded, err := d.meter.Exceeded(ctx, unlinked)
			return statusIf(exceeded, contract.DiskLimit), err
		},
		Final: func(ctx context.Context) (contract.Status, error) {
			exceeded, err := d.meter.ExceededAtEnd(ctx)
			return statusIf(exceeded, contract.DiskLimit), err
		},
	}
}
