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
	// maxSpares bounds the markers that a Log keeps between runs.
	maxSpares = 8
)

// marker is the leased file of a run in progress. It holds one record, padded
// with spaces: room for the end, and as much again to give back to a full disk.
// Markers are made, taken over and removed under the folder's lease. A spare one
// holds no valid record, so after a crash it passes for a torn one.
type marker struct {
	*lease.Lease
	path  string
	start int // the length of the start's line
	room  int // that of the longest end, in whole blocks
	// reserved says that the file has all that space, and only spaces past the start's line.
	reserved bool
	// end is set while neither the log nor the file has taken the run's end.
	end *Record
}

// reserve writes the start's line, and takes the space for the end.
func (m *marker) reserve(line []byte) error {
	room := (len(line) + endRoom + block - 1) / block * block
	size := 2 * room
	if m.reserved && room == m.room {
		size = max(m.start, len(line))
	}
	m.start, m.room, m.reserved = len(line), room, true
	return m.overwrite(line, size)
}

// blank makes a marker of the usual size a spare, and reports whether it did.
func (m *marker) blank() bool {
	return m.reserved && m.room == (endRoom+block-1)/block*block && m.overwrite(nil, 1) == nil
}

// inPlace reports whether nobody has moved or deleted the file.
func (m *marker) inPlace() bool {
	var own, named unix.Stat_t
	return unix.Fstat(m.Fd(), &own) == nil && unix.Lstat(m.path, &named) == nil && own.Dev == named.Dev && own.Ino == named.Ino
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
	m.reserved = false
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
