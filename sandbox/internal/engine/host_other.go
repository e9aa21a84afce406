//go:build !linux

package engine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/engine/wire"
)

// host is a machine whose containers run in a virtual one.
type host struct {
	uid, gid int
	groups   []int
	rootful  bool
	kernel   string
	views    error
}

func newHost() (*host, error) {
	if os.Geteuid() == 0 {
		return nil, errors.New("a script would be root; run skilld as an ordinary user")
	}
	return &host{uid: os.Geteuid(), gid: os.Getegid(),
		views: errors.New("the engine's virtual machine cannot see a FUSE mount of this host's; run skilld on Linux")}, nil
}

func (h *host) close() {}

// identify describes a file, and refuses a path with a symlink in it.
func identify(name string) (wire.File, error) {
	var st unix.Stat_t
	if err := unix.Lstat(name, &st); err != nil {
		return wire.File{}, err
	}
	if resolved, _ := filepath.EvalSymlinks(name); resolved != name {
		return wire.File{}, errSymlink
	}
	return wire.File{Mode: uint32(st.Mode), Readable: unix.Access(name, unix.R_OK) == nil, Writable: unix.Access(name, unix.W_OK) == nil}, nil
}

// hasOtherSpellings reports whether a volume ignores letter case. The container's
// kernel does not know that, and its mount covers one spelling only.
func hasOtherSpellings(name string) bool {
	info, err := os.Lstat(name)
	for _, spelling := range []string{strings.ToUpper(name), strings.ToLower(name)} {
		if other, missing := os.Lstat(spelling); err == nil && missing == nil && spelling != name && os.SameFile(info, other) {
			return true
		}
	}
	return false
}

func writableMountsBeneath(string) []string { return nil }

func unmountBeneath(string) error { return nil }

func (l *layout) findNamespace(*wire.Ready) error { return errors.ErrUnsupported }

func (l *layout) attach([]contract.Mount) ([]uint64, error) { return nil, errors.ErrUnsupported }

// The CPUs and memory are those of a virtual machine, which we cannot describe.
func (l *layout) addMachine(contract.Spec) error { return nil }

func (l *layout) resize(contract.Limits) error { return nil }

func (l *layout) unstage() error { return nil }

func (l *layout) stage(m contract.Mount, _ bool) (string, error) {
	if m.View != nil {
		return "", fmt.Errorf("it needs FUSE: %w", l.host.views)
	}
	return m.Source, nil
}
