package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// open bypasses os.OpenFile, which would add each cgroup file to the runtime's
// poller and make it non-blocking.
func open(dir, name string, flags int) (*os.File, error) {
	path := filepath.Join(dir, name)
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// write never creates the file, so a missing feature is fs.ErrNotExist.
func write(dir, name string, value any) error {
	f, err := open(dir, name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	return writeTo(f, value)
}

func writeTo(f *os.File, value any) error {
	if _, err := fmt.Fprint(f, value); err != nil {
		return fmt.Errorf("write %v to %s: %w", value, f.Name(), errors.Unwrap(err))
	}
	return nil
}

func words(dir, name string) ([]string, error) {
	data, err := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(data)), err
}

func exists(dir, name string) bool {
	return unix.Access(filepath.Join(dir, name), unix.F_OK) == nil
}

func writable(path string) error {
	if err := unix.Access(path, unix.W_OK); err != nil {
		return fmt.Errorf("cannot write to %s: %w", path, err)
	}
	return nil
}
