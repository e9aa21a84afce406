package pid1

import (
	"syscall"
	"unsafe"
)

const emptyFolder = "/.skilld/empty"

// Parts of /proc that tell of the host or its kernel's secrets.
var maskedProc = [...]string{
	"acpi", "asound", "cmdline", "interrupts", "kallsyms", "kcore", "key-users", "keys", "kmsg",
	"latency_stats", "sched_debug", "scsi", "timer_list", "timer_stats",
}

// makeRoot stacks an empty file system on /. Absolute paths still lead into
// the host's tree, since a lookup starts beneath what is mounted on the root.
func (p *process) makeRoot() {
	must(syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""), "mount: make the namespace private")
	var err error
	p.root, err = newMount("tmpfs", attrNoSuid|attrNoDev, "mode", "755")
	must(err, "mount a tmpfs for the root")
	host, err := locate(atFDCWD, "/")
	must(err, "open /")
	must(moveMount(p.root, host), "mount the new root")
	closeAll(host)
	p.rootDev = stat(p.root).Dev
	syscall.Umask(0o022)

	for _, name := range [...]string{"null", "zero", "full", "random", "urandom"} {
		p.bind("/dev/"+name, "/dev/"+name, attrNoSuid|attrNoExec|attrReadOnly)
	}
	p.link("/dev/fd", "/proc/self/fd")
	p.link("/dev/stdin", "/proc/self/fd/0")
	p.link("/dev/stdout", "/proc/self/fd/1")
	p.link("/dev/stderr", "/proc/self/fd/2")
	p.link("/dev/ptmx", "pts/ptmx")
	p.mount("/dev/pts", "devpts", attrNoSuid|attrNoExec, "ptmxmode", "666", "max", "64")
	p.mount("/dev/shm", "tmpfs", attrNoSuid|attrNoDev|attrNoExec, "mode", "1777")
	// hidepid keeps this process, which the script may not trace, out of sight.
	p.mount("/proc", "proc", attrNoSuid|attrNoDev|attrNoExec|attrReadOnly, "hidepid", "ptraceable")
	p.folder(emptyFolder)
	for _, name := range maskedProc {
		p.hide("/proc/" + name)
	}
}

// enter leaves the host's tree for good, and returns /proc and /dev/shm.
func (p *process) enter() (proc, shm int) {
	must(restrict(p.root, 0, attrReadOnly), "make the root read-only")
	must(syscall.Fchdir(p.root), "enter the new root")
	must(syscall.PivotRoot(".", "."), "pivot_root")
	must(syscall.Unmount(".", syscall.MNT_DETACH), "unmount the host's root")
	must(syscall.Chdir("/"), "enter the new root")
	proc, shm = p.existing("/proc"), p.existing("/dev/shm")
	closeAll(p.root)
	return proc, shm
}

func (p *process) mount(path, fsType string, attrs uint64, options ...string) {
	mount, err := newMount(fsType, attrs, options...)
	must(err, "mount "+fsType+" at "+path)
	p.attach(mount, path)
	closeAll(mount)
}

func (p *process) bind(source, path string, attrs uint64) {
	fd, err := locate(atFDCWD, source)
	if err == nil && kind(fd) == syscall.S_IFLNK {
		err = syscall.ELOOP
	}
	must(err, "open the source of "+path)
	p.attachCopy(fd, path, attrs)
}

func (p *process) view(path, flags string, rootType uint32, uid, gid int) {
	dev, mount, err := NewView(flags, rootType, uid, gid)
	must(err, "mount FUSE at "+path)
	// The parent must be serving before anything looks at the mount.
	send(Message{Kind: Done, FDs: []int{dev}})
	closeAll(dev)
	p.attach(mount, path)
	closeAll(mount)
}

// pin mounts a path on itself: a mount point cannot be renamed or removed.
func (p *process) pin(path string, attrs uint64) {
	p.attachCopy(p.existing(path), path, attrs)
}

func (p *process) hide(path string) {
	target, err := locate(p.root, "."+path)
	if is(err, syscall.ENOENT) {
		return
	}
	must(err, "hide "+path)
	cover := "/dev/null" // with nodev, it cannot be opened
	if kind(target) == syscall.S_IFDIR {
		cover = emptyFolder
	}
	closeAll(target)
	p.attachCopy(p.existing(cover), path, attributes(ReadOnly))
}

// attachCopy mounts what is at fd, which it closes, at path.
func (p *process) attachCopy(fd int, path string, attrs uint64) {
	tree, err := cloneTree(fd, attrs)
	must(err, "mount: copy the source of "+path)
	p.attach(tree, path)
	closeAll(fd, tree)
}

func (p *process) attach(mount int, path string) {
	target, err := locate(p.root, "."+path)
	if is(err, syscall.ENOENT) {
		p.create(path, kind(mount))
		target, err = locate(p.root, "."+path)
	}
	must(err, "find the mount point "+path)
	must(moveMount(mount, target), "mount at "+path)
	closeAll(target)
}

func (p *process) folder(path string) {
	fd, err := locate(p.root, "."+path)
	if is(err, syscall.ENOENT) {
		p.create(path, syscall.S_IFDIR)
		return
	}
	must(err, "make the folder "+path)
	if stat(fd).Dev != p.rootDev {
		p.hide(path)
	}
	closeAll(fd)
}

func (p *process) create(path string, fileType uint32) {
	if fileType != syscall.S_IFDIR {
		p.file(path, 0, "")
		return
	}
	dir, name := p.parent(path)
	must(syscall.Mkdirat(dir, name, 0o755), "make the folder "+path)
	closeAll(dir)
}

func (p *process) file(path string, mode uint32, content string) {
	dir, name := p.parent(path)
	fd, err := syscall.Openat(dir, name, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, mode)
	must(err, "make the file "+path)
	for data := []byte(content); len(data) > 0; {
		n, err := syscall.Write(fd, data)
		must(err, "write "+path)
		data = data[n:]
	}
	closeAll(fd, dir)
}

func (p *process) link(path, destination string) {
	dir, name := p.parent(path)
	must(check(syscall.Syscall(syscall.SYS_SYMLINKAT, uintptr(unsafe.Pointer(cString(destination))),
		uintptr(dir), uintptr(unsafe.Pointer(cString(name))))), "make the link "+path)
	closeAll(dir)
}

// parent opens the folder in which path is to be made, making it if need be.
// It refuses a folder of the host's, where what we make would stay behind.
func (p *process) parent(path string) (dir int, name string) {
	slash := len(path) - 1
	for path[slash] != '/' {
		slash--
	}
	dir, err := locate(p.root, "."+path[:slash])
	if is(err, syscall.ENOENT) {
		p.create(path[:slash], syscall.S_IFDIR)
		dir, err = locate(p.root, "."+path[:slash])
	}
	must(err, "open the folder of "+path)
	if stat(dir).Dev != p.rootDev {
		must(syscall.ENOENT, "find "+path+", which lies in another mount and must exist there")
	}
	return dir, path[slash+1:]
}

func (p *process) existing(path string) int {
	fd, err := locate(p.root, "."+path)
	must(err, "open "+path)
	return fd
}

func stat(fd int) (st syscall.Stat_t) {
	must(syscall.Fstat(fd, &st), "fstat")
	return st
}

func kind(fd int) uint32 { return stat(fd).Mode & syscall.S_IFMT }
