package native

import (
	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/hostuser"
	"skilld/sandbox/native/internal/remote"
)

// What covers a hidden path. Both are in the read-only root, and the file has no
// permissions.
const (
	emptyFolder    = "/.skilld/empty"
	unreadableFile = "/.skilld/closed"
)

const nosuidNodevNoexec = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// The paths below are those of the sandbox, whose root is a stub's working folder.

// locate opens a path without following a symlink anywhere in it. A last element
// that is one yields the link itself.
func locate(p *remote.Program, path string, flags, resolve uint64) remote.Word {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_NO_SYMLINKS | resolve}
	return p.Call(unix.SYS_OPENAT2, unix.AT_FDCWD, "."+path, remote.Ref(p, how), unix.SizeofOpenHow)
}

// attach puts a detached mount at a path, and closes it.
func attach(p *remote.Program, mount remote.Word, path string) {
	p.Describe(stageMount, "find the mount point "+path+" (one in another mount must exist there)")
	target := locate(p, path, 0, 0)
	p.Describe(stageMount, "mount at "+path)
	moveMount(p, mount, target)
}

// moveMount closes both descriptors.
func moveMount(p *remote.Program, mount, target remote.Word) {
	p.Call(unix.SYS_MOVE_MOUNT, mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	p.Call(unix.SYS_CLOSE, mount)
	p.Call(unix.SYS_CLOSE, target)
}

// copyTree returns a detached copy of the mounts at and beneath a descriptor.
func copyTree(p *remote.Program, fd remote.Word, writable bool) remote.Word {
	tree := p.Call(unix.SYS_OPEN_TREE, fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	restrict(p, tree, hostuser.Attributes(writable))
	return tree
}

func restrict(p *remote.Program, tree remote.Word, attributes uint64) {
	change := unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE}
	p.Call(unix.SYS_MOUNT_SETATTR, tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, remote.Ref(p, change), unix.MOUNT_ATTR_SIZE_VER0)
}

// pin mounts a path on itself: a mount point cannot be renamed or removed.
func pin(p *remote.Program, path string, writable bool) {
	target := locate(p, path, 0, 0)
	moveMount(p, copyTree(p, target, writable), target)
}

// hide covers a path, if it exists.
func hide(p *remote.Program, path string) {
	target := locate(p, path, 0, 0)
	p.Tolerate(unix.ENOENT)
	cover := func(with string) {
		moveMount(p, p.Call(unix.SYS_OPEN_TREE, unix.AT_FDCWD, with, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC), target)
	}
	p.Then(func() {
		folder := locate(p, path, unix.O_DIRECTORY, 0)
		p.Tolerate(unix.ENOTDIR)
		p.Then(func() {
			p.Call(unix.SYS_CLOSE, folder)
			cover(emptyFolder)
		}, func() { cover(unreadableFile) })
	}, nil)
}

// newMount returns a detached mount of a new file system. Options are pairs of
// key and value; an empty value makes a flag.
func newMount(p *remote.Program, fsType string, attributes uint64, options ...string) remote.Word {
	fs := p.Call(unix.SYS_FSOPEN, fsType, unix.FSOPEN_CLOEXEC)
	for ; len(options) > 0; options = options[2:] {
		if options[1] == "" {
			p.Call(unix.SYS_FSCONFIG, fs, unix.FSCONFIG_SET_FLAG, options[0])
		} else {
			p.Call(unix.SYS_FSCONFIG, fs, unix.FSCONFIG_SET_STRING, options[0], options[1])
		}
	}
	p.Call(unix.SYS_FSCONFIG, fs, unix.FSCONFIG_CMD_CREATE)
	return p.Call(unix.SYS_FSMOUNT, fs, unix.FSMOUNT_CLOEXEC, uintptr(attributes))
}
