package diskusage

import (
	"context"
	"io/fs"
	"time"
)

// Restart takes the baseline anew, for a process that was started ahead of its run. It
// reports whether [Meter.FileSizeLimit] is still what a new meter would give.
func (m *Meter) Restart(ctx context.Context) (same bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.volumes == nil {
		return false, fs.ErrClosed
	}
	var paths []string
	for _, x := range m.indexes {
		paths = append(paths, x.key.path)
	}
	fresh, err := m.cache.start(ctx, paths, m.ceiling)
	if err != nil {
		return false, err
	}
	defer fresh.Close()
	m.indexes, fresh.indexes = fresh.indexes, m.indexes
	m.mounts, fresh.mounts = fresh.mounts, m.mounts
	m.volumes, m.peakFree, m.used, m.lost, m.looking = fresh.volumes, fresh.peakFree, 0, 0, false
	m.asked = time.Time{}
	return fresh.largest == m.largest, nil
}
