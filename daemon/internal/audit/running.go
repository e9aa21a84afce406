package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"skilld/internal/lease"
)

// markerName returns the id that a start and its end share. An approval's request and
// decision are such a pair, as a run's start and end are.
func (r Record) markerName() string {
	if r.Approval != nil {
		return r.Approval.ID
	}
	return r.RunID
}

func (r Record) isStart() bool { return r.Event == RunStart || r.Event == ApprovalRequest }

func (r Record) isEnd() bool { return r.Event == RunEnd || r.Event == ApprovalDecision }

// start appends a run's start. The caller has the folder's lease.
func (l *Log) start(r Record) error {
	const idChars = "abcdefghijklmnopqrstuvwxyz0123456789-"
	id := r.markerName()
	if id == "" || strings.Trim(id, idChars) != "" {
		return fmt.Errorf("%.80q is not a run id", id)
	}
	m, err := l.newMarker(id)
	if err != nil {
		return err
	}
	// The marker comes first, so that no start is ever without one.
	if err := l.write(r, m.reserve); err != nil {
		l.warn(m.remove())
		m.Release()
		return err
	}
	if !l.track(id, m) {
		m.Release()
		return fs.ErrClosed
	}
	return nil
}

// newMarker returns a spare marker, or else one that is named id.
func (l *Log) newMarker(id string) (*marker, error) {
	l.mu.Lock()
	var m *marker
	if last := len(l.spares) - 1; last >= 0 {
		m, l.spares = l.spares[last], l.spares[:last]
	}
	l.mu.Unlock()
	if m != nil && m.inPlace() {
		return m, nil
	} else if m != nil {
		m.Release()
	}
	path := l.dir.path(runningFolder, id)
	const mode = lease.Exclusive | lease.File | lease.Create
	held, err := lease.Try(path, mode)
	if errors.Is(err, fs.ErrNotExist) && l.prepare() == nil {
		held, err = lease.Try(path, mode)
	}
	return &marker{Lease: held, path: path}, err
}

// retire ends a marker's use. Making and deleting a file costs more than both records
// of a run, so some are kept for later runs.
func (l *Log) retire(m *marker) {
	if m.blank() {
		l.mu.Lock()
		kept := l.running != nil && len(l.spares) < maxSpares
		if kept {
			l.spares = append(l.spares, m)
		}
		l.mu.Unlock()
		if kept {
			return
		}
	}
	l.warn(m.remove())
	m.Release()
}

// track notes a run's marker, unless the Log has been closed.
func (l *Log) track(runID string, m *marker) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running == nil {
		return false
	}
	l.running[runID] = m
	return true
}

// untrack hands over a run's marker, or nil if this Log did not start the run.
func (l *Log) untrack(runID string) *marker {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.running[runID]
	delete(l.running, runID)
	return m
}

// end appends a run's end, or else leaves it in the run's marker.
func (l *Log) end(r Record) error {
	if m := l.untrack(r.markerName()); m != nil {
		return l.endWith(m, r)
	}
	return l.locked(func() error { return l.write(r, nil) })
}

// endWith takes over the marker: it releases it, or tracks it again.
func (l *Log) endWith(m *marker, r Record) error {
	err := l.finish(m, r)
	if err == nil {
		return nil
	}
	kept, keepErr := m.keep(r)
	// The space that keep has freed is enough, unless another run is quicker.
	if (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)) && l.finish(m, kept) == nil {
		return nil
	}
	defer l.overdue.Store(true)
	if keepErr != nil {
		// Only memory is left. The lease stays, lest another process call the run interrupted.
		if m.end = &kept; !l.track(r.markerName(), m) {
			m.Release()
			return errors.Join(err, keepErr)
		}
		err = errors.Join(err, keepErr)
	} else {
		m.Release()
		l.syncSoon(m.path)
	}
	l.warn(fmt.Errorf("the end of %s will be appended later: %w", r.markerName(), err))
	return nil
}

// endsInMemory hands over the markers that could not take their runs' ends.
func (l *Log) endsInMemory() (markers []*marker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for runID, m := range l.running {
		if m.end != nil {
			markers = append(markers, m)
			delete(l.running, runID)
		}
	}
	return markers
}

// finish appends the end of a marker's run and, if it could, retires the marker.
func (l *Log) finish(m *marker, end Record) error {
	return l.locked(func() error {
		err := l.write(end, nil)
		if err == nil {
			l.retire(m)
		}
		return err
	})
}

// Recover appends the end of each run that its process left without one in the
// log. With none it costs a listing of the runs in progress.
func (l *Log) Recover() error {
	for _, m := range l.endsInMemory() {
		l.warn(l.endWith(m, *m.end))
	}
	entries, err := os.ReadDir(l.dir.path(runningFolder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		// After one timeout, the other markers would each wait as long.
		if entry.Type().IsRegular() && !errors.Is(err, context.DeadlineExceeded) {
			err = errors.Join(err, l.recoverRun(l.dir.path(runningFolder, entry.Name())))
		}
	}
	return unavailable(err)
}

func (l *Log) recoverRun(path string) error {
	m := &marker{path: path}
	var parts []*part
	err := l.locked(func() (err error) {
		if m.Lease, err = lease.Try(path, lease.Exclusive|lease.File); lease.Unavailable(err) {
			return nil
		} else if err == nil {
			parts, err = l.dir.openParts(0)
		}
		return err
	})
	defer m.Release()
	defer closeParts(parts)
	if err != nil || m.Lease == nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var r Record
	if json.Unmarshal(data, &r) != nil {
		// A torn marker is of a run whose start was never recorded.
		return l.locked(m.remove)
	}
	if r.Version > Version {
		return nil
	}
	// The search can be long, so writers go on meanwhile.
	if found, err := hasEnd(parts, r.markerName()); err != nil {
		return err
	} else if found {
		return l.locked(m.remove)
	}
	if r.Event == ApprovalRequest && r.Approval != nil {
		r.Event, r.Approval.Decision, r.Approval.Via, r.Approval.Reason = ApprovalDecision, "deny", BySkilld, Unanswered
	} else if !r.isEnd() {
		r.Event, r.Status = RunEnd, Interrupted
		r.Error = "skilld stopped before it could record the end of this run"
	}
	return l.finish(m, r)
}

// hasEnd reports whether the log has a run's end, as when its process died just
// before removing the marker. It reads back no further than the run's start.
func hasEnd(parts []*part, runID string) (found bool, err error) {
	for _, p := range slices.Backward(parts) {
		for _, line := range p.backward(&err) {
			if !bytes.Contains(line, []byte(runID)) {
				continue
			}
			var r Record
			if json.Unmarshal(line, &r) == nil && r.markerName() == runID && (r.isStart() || r.isEnd()) {
				return r.isEnd(), nil
			}
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}
