package watch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
)

const (
	// A run does not wait for more than this many entries to be measured first.
	baselineEntries = 512
	// Each entry counts as a block at least, which also bounds their number.
	leastSize = 4096
	// File times come from a clock that lags by up to a scheduler tick.
	clockLag = 10 * time.Millisecond
	// How often deleted files are looked for when the volumes give no cause.
	unlinkedEvery = 500 * time.Millisecond
)

// Disk measures what a run has added to its writable mounts: the size of new
// files, and the growth of others. It is not safe for concurrent use.
type Disk struct {
	limit   int64
	roots   []string
	start   time.Time
	before  map[fileID]int64  // sizes when first seen, of files older than the run
	largest int64             // of those, or -1 if the baseline was cut short
	volumes map[uint64]string // a root on each file system
	free    int64             // over all volumes, the most that there has been

	used, grown       int64 // at the last walk: ours, and that of the volumes
	nextWalk          time.Time
	lookedForUnlinked time.Time
}

// Unlinked reports the bytes in deleted files that the run still holds on the
// given devices. It is not sure if some could not be measured.
type Unlinked func(ctx context.Context, onDevice func(uint64) bool) (bytes int64, sure bool, err error)

// NewDisk takes the baseline. Call it just before the process starts.
func NewDisk(mounts []contract.Mount, limit int64) (*Disk, error) {
	d := &Disk{limit: limit, before: map[fileID]int64{}, volumes: map[uint64]string{}}
	for _, m := range mounts {
		if m.Kind == contract.Bind && m.Writable {
			d.roots = append(d.roots, m.Source)
			if f, err := statAt(unix.AT_FDCWD, m.Source, false); err == nil {
				d.volumes[f.id.device] = m.Source
			} else if !outOfReach(err) {
				return nil, fmt.Errorf("look at %s: %w", m.Target, err)
			}
		}
	}
	_, unknown := d.growth()
	_, err := walk(context.Background(), d.roots, func(f file) bool {
		d.before[f.id] = f.size
		d.largest = max(d.largest, f.size)
		return len(d.before) < baselineEntries
	})
	if len(d.before) >= baselineEntries {
		d.largest = -1
	}
	d.start = time.Now().Add(-clockLag)
	d.lookedForUnlinked = d.start
	return d, cmp.Or(unknown, err)
}

// FileSizeLimit returns a size that no file can reach within the limit, for
// RLIMIT_FSIZE, or 0 if none is known. It stops one fast writer between checks.
func (d *Disk) FileSizeLimit() int64 {
	if d.largest < 0 {
		return 0
	}
	return d.limit + d.largest + 1
}

// Exceeded is to be called every few milliseconds. It walks the mounts for at
// most a twentieth of the time, unless their volumes are filling up.
func (d *Disk) Exceeded(ctx context.Context, unlinked Unlinked) (bool, error) {
	grown, err := d.growth()
	if err != nil || time.Now().Before(d.nextWalk) && d.used+grown-d.grown <= d.limit {
		return false, err
	}
	began := time.Now()
	over, err := d.measure(ctx, grown, unlinked)
	d.nextWalk = time.Now().Add(20 * time.Since(began))
	return over, err
}

// ExceededAtEnd is the last check. A large tree is walked only if its volume
// gives cause.
func (d *Disk) ExceededAtEnd(ctx context.Context) (bool, error) {
	grown, err := d.growth()
	if err != nil || d.largest < 0 && d.used+grown-d.grown <= d.limit/2 {
		return false, err
	}
	return d.measure(ctx, grown, nil)
}

func (d *Disk) measure(ctx context.Context, grown int64, unlinked Unlinked) (bool, error) {
	var used int64
	counted := map[fileID]bool{}
	sure, err := walk(ctx, d.roots, func(f file) bool {
		if added := d.added(f); added > 0 && !counted[f.id] {
			counted[f.id] = true
			used += added
		}
		return used <= d.limit
	})
	if err != nil {
		return false, err
	}
	if used <= d.limit && unlinked != nil && (grown > d.limit || time.Since(d.lookedForUnlinked) > unlinkedEvery) {
		d.lookedForUnlinked = time.Now()
		held, sureOfHeld, err := unlinked(ctx, func(device uint64) bool { return d.volumes[device] != "" })
		if err != nil {
			return false, err
		}
		used, sure = used+held, sure && sureOfHeld
	}
	d.used, d.grown = used, grown
	// What the volumes lost beyond that is someone else's doing, unless this run
	// keeps files where we cannot see them.
	return d.used > d.limit || !sure && grown > d.limit, nil
}

// growth returns how far the volumes' free space is below its peak. Counted from
// the start, what others delete would hide what the run writes.
func (d *Disk) growth() (int64, error) {
	var free int64
	for _, root := range d.volumes {
		var fs unix.Statfs_t
		if err := unix.Statfs(root, &fs); err != nil {
			return 0, fmt.Errorf("measure a volume's free space: %w", err)
		}
		free += int64(fs.Bfree * uint64(fs.Bsize))
	}
	d.free = max(d.free, free)
	d.grown = min(d.grown, d.free-free)
	return d.free - free, nil
}

func (d *Disk) added(f file) int64 {
	if size, seen := d.before[f.id]; seen {
		return f.size - size
	}
	// Where a file system keeps no birth time, any changed file counts as new.
	born := f.id.born
	if born == 0 {
		born = f.changed
	}
	if d.largest >= 0 || born >= d.start.UnixNano() {
		return f.size
	}
	d.before[f.id] = f.size
	return 0
}
