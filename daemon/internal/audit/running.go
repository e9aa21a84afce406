package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"skilld/internal/lease"
)

// A run in progress has a marker that holds its start record, and on which its
// process holds an flock. An unlocked marker is a run that nobody will end.
// Markers are made and removed under the folder's lock.
const runningFolder = "running"

func (l *Log) start(r Record) error {
	const idChars = "abcdefghijklmnopqrstuvwxyz0123456789-"
	if r.RunID == "" || strings.Trim(r.RunID, idChars) != "" {
		return fmt.Errorf("%.80q is not a run id", r.RunID)
	}
	path := l.dir.path(runningFolder, r.RunID)
	const mode = lease.Exclusive | lease.File | lease.Create
	marker, err := lease.Try(path, mode)
	if errors.Is(err, fs.ErrNotExist) && l.prepare() == nil {
		marker, err = lease.Try(path, mode)
	}
	if err != nil {
		return err
	}
	l.running[r.RunID] = marker
	// The marker comes first, so that no start is ever without one.
	err = l.write(r, func(line []byte) error {
		for len(line) > 0 {
			n, err := unix.Write(marker.Fd(), line)
			if err != nil {
				return &fs.PathError{Op: "write", Path: path, Err: err}
			}
			line = line[n:]
		}
		return nil
	})
	if err != nil {
		l.warn(os.Remove(path))
		l.letGo(r.RunID)
		return err
	}
	return nil
}

func (l *Log) end(r Record) error {
	err := l.write(r, nil)
	// If the end was not written the marker stays, for Recover.
	if _, started := l.running[r.RunID]; started && err == nil {
		l.warn(os.Remove(l.dir.path(runningFolder, r.RunID)))
	}
	return err
}

// letGo unlocks a run's marker, if this Log holds it.
func (l *Log) letGo(runID string) {
	l.running[runID].Release()
	delete(l.running, runID)
}

// Recover appends an [Interrupted] end for each run that its process left
// without one. With none it costs a listing of the runs in progress.
func (l *Log) Recover() error {
	markers, err := os.ReadDir(l.dir.path(runningFolder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, marker := range markers {
		path := l.dir.path(runningFolder, marker.Name())
		if marker.Type().IsRegular() {
			errs = append(errs, l.locked(func() error { return l.recoverRun(path) }))
		}
	}
	return errors.Join(errs...)
}

func (l *Log) recoverRun(marker string) error {
	held, err := lease.Try(marker, lease.Exclusive|lease.File)
	if lease.Unavailable(err) {
		return nil
	}
	if err != nil {
		return err
	}
	held.Release()
	data, err := os.ReadFile(marker)
	if err != nil {
		return err
	}
	var r Record
	// A torn marker is of a run whose start was never recorded.
	if json.Unmarshal(data, &r) == nil {
		if r.Version > Version {
			return nil
		}
		if err := l.interrupt(r); err != nil {
			return err
		}
	}
	return os.Remove(marker)
}

func (l *Log) interrupt(start Record) error {
	if l.ended(start.RunID) {
		return nil
	}
	end := start
	end.Event, end.Status = RunEnd, Interrupted
	end.Error = "skilld stopped before it could record the end of this run"
	return l.write(end, nil)
}

// ended reports whether the log has a run's end, as when its process died just
// before removing the marker. It reads back no further than the run's start.
func (l *Log) ended(runID string) bool {
	parts, err := l.dir.openParts(0)
	if err != nil {
		return false
	}
	defer closeParts(parts)
	for i := len(parts) - 1; i >= 0; i-- {
		for _, line := range parts[i].backward(&err) {
			if !bytes.Contains(line, []byte(runID)) {
				continue
			}
			var r Record
			if json.Unmarshal(line, &r) == nil && r.RunID == runID && (r.Event == RunStart || r.Event == RunEnd) {
				return r.Event == RunEnd
			}
		}
	}
	return false
}
