// Package regular reads files that someone else may have made huge, or into a
// FIFO or a device. It opens without blocking, checks the type of what it opened,
// and reads up to a limit. Its errors hold no host path, so callers may see them.
package regular

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/docker/go-units"
)

// ErrNotRegular refuses a folder, a FIFO, a device or a socket.
var ErrNotRegular = errors.New("it is not a regular file")

// Opener is os.OpenFile, or the same method of an os.Root.
type Opener func(name string, flag int, perm fs.FileMode) (*os.File, error)

// Open opens a regular file without waiting, as a FIFO would have it. Its errors
// do not hold the name.
func Open(open Opener, name string) (*os.File, fs.FileInfo, error) {
	file, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, Cause(err)
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = ErrNotRegular
	}
	if err != nil {
		file.Close()
		return nil, nil, Cause(err)
	}
	return file, info, nil
}

// Read returns a regular file of at most limit bytes. Its errors hold neither the
// name nor any of the content.
func Read(open Opener, name string, limit int64) ([]byte, error) {
	file, info, err := Open(open, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size() > limit {
		return nil, TooLarge(limit)
	}
	return ReadAll(file, limit)
}

// ReadAll returns all of r, and refuses more than limit bytes.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, TooLarge(limit)
	}
	return data, Cause(err)
}

// TooLarge is the error for content past a limit.
func TooLarge(limit int64) error {
	return fmt.Errorf("it is larger than the limit of %s", units.CustomSize("%.4g %s", float64(limit), 1024, []string{"bytes", "KiB", "MiB", "GiB"}))
}

// Absent reports whether err says that a path leads to nothing. An error such as
// EMFILE or EIO says only that the host could not tell.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) ||
		errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENAMETOOLONG)
}

// HostFault reports whether an error comes from a host that is short of
// descriptors or memory, or from a failing disk. Such an error says nothing about
// the file, which must not be taken for missing, empty or damaged.
func HostFault(err error) bool {
	faults := []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EIO}
	return slices.ContainsFunc(faults, func(fault error) bool { return errors.Is(err, fault) })
}

// Cause returns err without the host paths that package os puts around it.
func Cause(err error) error {
	if outer, ok := errors.AsType[*fs.PathError](err); ok {
		return Cause(outer.Err)
	}
	return err
}
