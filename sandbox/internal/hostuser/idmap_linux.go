package hostuser

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// DetachedCopy returns a copy of the mounts at a host path. The copy is in no
// process's mount namespace, and nothing done to it reaches the original.
func DetachedCopy(source string, writable bool) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, source, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return -1, err
	}
	defer unix.Close(fd)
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

	mu      sync.Mutex
	byOwner map[[2]uint32]*os.File
}

// Apply makes the files of a detached mount's owner the user's, and back.
func (m *Idmaps) Apply(tree int, user User) error {
	var root unix.Stat_t
	if err := unix.Fstat(tree, &root); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	owner := [2]uint32{root.Uid, root.Gid}
	if m.byOwner[owner] == nil {
		namespace, err := m.swappingNamespace(int(root.Uid), int(root.Gid), user)
		if err != nil {
			return fmt.Errorf("make a user namespace: %w", err)
		}
		if m.byOwner == nil {
			m.byOwner = map[[2]uint32]*os.File{}
		}
		m.byOwner[owner] = namespace
	}
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(m.byOwner[owner].Fd())})
}

// Close releases the namespaces. Mounts that use them stay as they are.
func (m *Idmaps) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, namespace := range m.byOwner {
		namespace.Close()
	}
	m.byOwner = nil
}

func (m *Idmaps) swappingNamespace(uid, gid int, user User) (*os.File, error) {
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
		Env: []string{m.Variable + "=1", "GOMAXPROCS=1"},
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
