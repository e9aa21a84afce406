package audit

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/lease"
)

const (
	runningFolder = "running"
	// endRoom is how much longer than its start a run's end can be, and still be
	// sure of a place on a full disk.
	endRoom = 6 << 10
	// block is the unit in which file systems commonly give and free space.
	block = 4 << 10
)

// marker is the leased file of a run in progress. It holds one record, padded
// with spaces: room for the end, and as much again to give back to a full disk.
// Markers are made, taken over and removed under the folder's lease.
type marker struct {
	*lease.Lease
	path  string
	start int // the length of the start's line
	room  int // that of the longest end, in whole blocks
	// end is set while neither the log nor the file has taken the run's end.
	end *Record
}

// reserve writes the start's line, and takes the space for the end.
func (m *marker) reserve(line []byte) error {
	m.start, m.room = len(line), (len(line)+endRoom+block-1)/block*block
	return m.overwrite(line, 2*m.room)
}

// keep replaces the start with the end, and frees the space that is left. It
// needs no new block, descriptor or lease. The record is returned as it was kept.
func (m *marker) keep(end Record) (Record, error) {
	end.Version, end.Time = Version, time.Now().UTC()
	end, line, err := shorten(end, m.room)
	if err != nil {
		return end, err
	}
	// Freeing comes first, since a copy-on-write file system needs room to overwrite.
	size := max(m.start, len(line))
	if err := unix.Ftruncate(m.Fd(), int64(size)); err != nil {
		return end, &fs.PathError{Op: "truncate", Path: m.path, Err: err}
	}
	return end, m.overwrite(line, size)
}

func (m *marker) overwrite(line []byte, size int) error {
	data := bytes.Repeat([]byte{' '}, size)
	copy(data, line)
	for done := 0; done < size; {
		n, err := unix.Pwrite(m.Fd(), data[done:], int64(done))
		if err != nil {
			return &fs.PathError{Op: "write", Path: m.path, Err: err}
		}
		done += n
	}
	return nil
}

func (m *marker) remove() error {
	if err := os.Remove(m.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
