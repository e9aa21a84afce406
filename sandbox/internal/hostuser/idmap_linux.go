package hostuser

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
)

// DetachedCopy returns a copy of the mounts at m's source. The copy is in no
// process's mount namespace, and nothing done to it reaches the original.
func DetachedCopy(m contract.Mount) (int, error) {
	source, err := openSource(m)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return copyTree(source, m.Writable)
}

func openSource(m contract.Mount) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, m.Source, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return -1, fmt.Errorf("open its source: %w", err)
	}
	return fd, nil
}

func copyTree(fd int, writable bool) (int, error) {
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, fmt.Errorf("open_tree: %w (as root, skilld needs CAP_SYS_ADMIN; any other user needs no capability)", err)
	}
	// A copy of a shared mount is its peer: mounts on it would appear on the host.
	attr := unix.MountAttr{Attr_set: Attributes(writable), Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		unix.Close(tree)
		return -1, fmt.Errorf("mount_setattr: %w", err)
	}
	return tree, nil
}

// Idmaps holds, for each owner of a mounted folder, a user namespace that
// swaps that owner with the sandbox's host user.
type Idmaps struct {
	// Variable is the one that makes this binary the backend's init process.
	Variable string

	byOwner sync.Map // from uid and gid to *os.File
}

// Access is the way in which root gives a sandbox's user a mount's source.
type Access int

// The ways, best first.
const (
	Idmapped Access = iota // an idmapped mount
	Fallback               // the mount's fallback view
	Unmapped               // a plain read-only mount, in which a script can read what everyone can
)

// Choose returns the best access to m's source, and for Idmapped the detached mount.
// It fails if the source is missing, or if a script could not write to a writable one.
func (i *Idmaps) Choose(m contract.Mount, user User, hasFUSE bool) (_ Access, tree int, err error) {
	source, err := openSource(m)
	if err != nil {
		return 0, -1, err
	}
	defer unix.Close(source)
	if tree, err = copyTree(source, m.Writable); err == nil {
		if err = i.apply(tree, user); err == nil {
			return Idmapped, tree, nil
		}
		unix.Close(tree)
	}
	switch {
	case m.Fallback != nil && hasFUSE:
		return Fallback, -1, nil
	case !m.Writable:
		return Unmapped, -1, nil
	}
	return 0, -1, fmt.Errorf("a script could not write to it: there is no idmapped mount of it (%w), "+
		"and FUSE cannot stand in; run skilld as the folder's owner", err)
}

// apply makes the files of a detached mount's owner the user's, and back.
func (i *Idmaps) apply(tree int, user User) error {
	var root unix.Stat_t
	if err := unix.Fstat(tree, &root); err != nil {
		return err
	}
	namespace, err := i.namespaceFor([2]uint32{root.Uid, root.Gid}, user)
	if err != nil {
		return fmt.Errorf("make a user namespace: %w", err)
	}
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd())})
}

func (i *Idmaps) namespaceFor(owner [2]uint32, user User) (*os.File, error) {
	if known, ok := i.byOwner.Load(owner); ok {
		return known.(*os.File), nil
	}
	made, err := i.swappingNamespace(int(owner[0]), int(owner[1]), user)
	if err != nil {
		return nil, err
	}
	known, raced := i.byOwner.LoadOrStore(owner, made)
	if raced {
		made.Close()
	}
	return known.(*os.File), nil
}

// Close releases the namespaces. Mounts that use them stay as they are.
func (i *Idmaps) Close() {
	for _, namespace := range i.byOwner.Range {
		namespace.(*os.File).Close()
	}
	i.byOwner.Clear()
}

func (i *Idmaps) swappingNamespace(uid, gid int, user User) (*os.File, error) {
	uids, err := swapped("/proc/self/uid_map", uid, user.UID)
	if err != nil {
		return nil, err
	}
	gids, err := swapped("/proc/self/gid_map", gid, user.GID)
	if err != nil {
		return nil, err
	}
	// Only a process can make a namespace. This one is an init process without
	// its namespaces, which exits at once; until it is reaped, it keeps its ids.
	process, err := os.StartProcess("/proc/self/exe", []string{"skilld-init"}, &os.ProcAttr{
		Env: []string{i.Variable + "=1", "GOMAXPROCS=1"},
		Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: uids, GidMappings: gids},
	})
	if err != nil {
		return nil, err
	}
	defer func() {
		_ = process.Kill()
		go process.Wait() //nolint:errcheck // only to reap it
	}()
	return os.Open(fmt.Sprintf("/proc/%d/ns/user", process.Pid))
}

// swapped maps each id that we have to itself, except that a and b trade places.
// An unmapped owner would make a file unwritable whatever its mode.
func swapped(mapFile string, a, b int) (mappings []syscall.SysProcIDMap, err error) {
	ranges, err := readIDMap(mapFile)
	traded := slices.Compact([]int{min(a, b), max(a, b)})
	for _, r := range ranges {
		next, end := r.first, r.first+r.count
		keepUpTo := func(id int) {
			if id > next {
				mappings = append(mappings, syscall.SysProcIDMap{ContainerID: next, HostID: next, Size: id - next})
			}
		}
		for _, id := range traded {
			if next <= id && id < end {
				keepUpTo(id)
				mappings = append(mappings, syscall.SysProcIDMap{ContainerID: id, HostID: a + b - id, Size: 1})
				next = id + 1
			}
		}
		keepUpTo(end)
	}
	return mappings, err
}
