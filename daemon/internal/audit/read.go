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
	"time"

	"skilld/internal/lease"
)

const pollInterval = 100 * time.Millisecond

// Filter chooses records. A zero field chooses all.
type Filter struct {
	Since     time.Time // at or after
	Until     time.Time // before
	Event     Event
	Profile   string
	Skill     string
	Status    string
	RunID     string
	Workspace string
	Denied    bool // only records with denials
	Last      int  // only the last so many of those already in the log
}

func (f Filter) matches(r Record) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return (f.Since.IsZero() || !r.Time.Before(f.Since)) &&
		(f.Until.IsZero() || r.Time.Before(f.Until)) &&
		is(string(f.Event), string(r.Event)) &&
		is(f.Profile, r.Caller.Profile) &&
		is(f.Skill, r.Skill) &&
		is(f.Status, r.Status) &&
		is(f.RunID, r.RunID) &&
		is(f.Workspace, r.Workspace) &&
		(!f.Denied || len(r.Denials) > 0)
}

// Entry is a record that was read, or a problem met on the way.
type Entry struct {
	Record Record // the fields that this version knows
	Raw    []byte // the line as it is stored, without its newline
	// Problem is set, and all else empty, for a corrupt line or for files that
	// were rotated away unread. Problems pass every filter.
	Problem error
}

// Read calls each for the chosen records, the oldest first, and stops at its
// first error. A log that does not exist is empty. Writers do not wait for it.
func Read(ctx context.Context, state string, filter Filter, each func(Entry) error) error {
	r := &reader{dir: folderIn(state), filter: filter, each: each}
	defer r.close()
	return r.catchUp(ctx)
}

// Follow is Read, and then goes on with new records until the context ends,
// which is no error.
func Follow(ctx context.Context, state string, filter Filter, each func(Entry) error) error {
	r := &reader{dir: folderIn(state), filter: filter, each: each}
	defer r.close()
	for {
		if err := r.catchUp(ctx); err != nil && !errors.Is(err, ctx.Err()) {
			return err
		}
		r.filter.Last = 0
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollInterval):
		}
	}
}

type reader struct {
	dir    folder
	filter Filter
	each   func(Entry) error
	// tail is the last file read. Holding it open keeps its records, and its
	// inode number, whatever rotation does.
	tail *part
}

func (r *reader) close() {
	if r.tail != nil {
		closeParts([]*part{r.tail})
	}
}

// catchUp delivers what was written since the last call.
func (r *reader) catchUp(ctx context.Context) error {
	parts, err := r.unread()
	if err != nil || len(parts) == 0 {
		return err
	}
	r.tail = parts[len(parts)-1]
	defer closeParts(parts[:len(parts)-1])
	if r.filter.Last > 0 {
		if parts, err = r.skipToLast(ctx, parts); err != nil {
			return err
		}
	}
	for i, p := range parts {
		if i > 0 && p.number > parts[i-1].number+1 {
			missing := fmt.Errorf("%d file(s) of records before %s are gone", p.number-parts[i-1].number-1, p.file.Name())
			if err := r.each(Entry{Problem: missing}); err != nil {
				return err
			}
		}
		if err := r.deliver(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// unread returns the rest of the tail, and the files that are newer.
func (r *reader) unread() ([]*part, error) {
	held, err := lease.WaitFor(lockTimeout, r.dir.path(), lease.Shared)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer held.Release()
	tail := r.tail
	if tail == nil {
		return r.dir.openParts(0)
	}
	info, err := tail.file.Stat()
	if err != nil {
		return nil, err
	}
	tail.from, tail.to = tail.to, info.Size()
	if tail.from > tail.to {
		tail.from = 0 // someone emptied it
	}
	if current, err := os.Lstat(r.dir.path(currentFile)); err == nil && os.SameFile(current, info) {
		return []*part{tail}, nil
	}
	// The tail's own number goes to another file if someone moved it away.
	newer, err := r.dir.openParts(tail.number)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(newer, func(p *part) bool { return os.SameFile(p.info, info) }); i >= 0 {
		closeParts(newer[:i+1])
		newer = newer[i+1:]
	}
	return append([]*part{tail}, newer...), nil
}

// skipToLast narrows parts to where the last matches begin. It reads from the
// end, so that its cost does not grow with the log.
func (r *reader) skipToLast(ctx context.Context, parts []*part) ([]*part, error) {
	wanted := r.filter.Last
	for i, p := range slices.Backward(parts) {
		var failed error
		for offset, line := range p.backward(&failed) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if record, err := parse(line); err == nil && r.filter.matches(record) {
				wanted--
			}
			if wanted == 0 {
				p.from = offset
				return parts[i:], nil
			}
		}
		if failed != nil {
			return nil, failed
		}
	}
	return parts, nil
}

func (r *reader) deliver(ctx context.Context, p *part) error {
	var failed error
	for offset, line := range p.forward(&failed) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		record, err := parse(line)
		switch {
		case err != nil:
			err = r.each(Entry{Problem: fmt.Errorf("%s: the line at byte %d is corrupt: %w", p.file.Name(), offset, err)})
		case r.filter.matches(record):
			err = r.each(Entry{Record: record, Raw: line})
		}
		if err != nil {
			return err
		}
	}
	return failed
}

func parse(line []byte) (Record, error) {
	var r Record
	if len(line) > maxLine {
		return r, errors.New("it is too long")
	}
	err := json.Unmarshal(line, &r)
	// A newer record may give a field another type; the others are still read.
	// Nothing is decoded from a line that is not JSON.
	if r.Version > Version {
		return r, nil
	}
	if err == nil && r.Version < 1 {
		err = errors.New("it has no version")
	}
	return r, err
}
