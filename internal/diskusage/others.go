package diskusage

import (
	"context"
	"io/fs"
	"os"

	"skilld/internal/subpath"
)

// A meter counts what anybody writes to its folders. This file has the two cases in
// which a write is known not to be the run's.

// Exempt keeps a file out of what the runs under way have added, up to its present
// size. The file is about to get the given path.
func Exempt(file *os.File, path string) error {
	info, err := stat(int(file.Fd()), "")
	if err != nil {
		return err
	}
	for _, x := range shared.holding(path) {
		x.lock <- struct{}{}
		for _, t := range x.ledger.tallies {
			t.exempt(info.id, x.ledger.files[info.id].size, info.size)
		}
		<-x.lock
	}
	return nil
}

// holding returns the indexes that a path lies in.
func (c *cache) holding(path string) (found []*index) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, x := range c.indexes {
		if subpath.Within(path, key.path) {
			found = append(found, x)
		}
	}
	return found
}

// Pause checks the limit, and then counts no growth until Resume. The run must have
// no process in between. If it fails, the meter goes on counting.
func (m *Meter) Pause(ctx context.Context) (exceeded bool, err error) {
	if exceeded, err = m.exceeded(ctx, exact, nil); exceeded || err != nil {
		return exceeded, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lostAtPause, err = m.volumeLoss(); err == nil {
		m.setPaused(true)
	}
	return false, err
}

// Resume ends a pause. If it fails, some of what others wrote meanwhile will count.
func (m *Meter) Resume(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.paused {
		return nil
	}
	defer m.setPaused(false)
	lost, err := m.volumeLoss()
	if err == nil {
		m.peakFree -= max(lost-m.lostAtPause, 0)
		_, err = m.added(ctx, exact)
	}
	return err
}

func (m *Meter) setPaused(paused bool) {
	m.paused = paused
	for _, mount := range m.mounts {
		mount.tally.paused.Store(paused)
	}
}

// SetRoom lets the run add at most so much from now on, and never more than the limit
// that it started with. It reports whether the room is what binds. A run that is past
// its present limit stays so.
func (m *Meter) SetRoom(ctx context.Context, room func() int64) (binds bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.volumes == nil {
		return false, fs.ErrClosed
	}
	// In this order, what is written between the two is not allowed for twice.
	r, err := m.added(ctx, exact)
	if left := room(); err == nil && r.used <= m.limit {
		m.limit, m.atRoom = min(m.ceiling, add(r.used, left)), add(r.used, left) <= m.ceiling
	}
	return m.atRoom, err
}
