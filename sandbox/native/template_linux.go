package native

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"skilld/internal/subpath"
	"skilld/sandbox"
	"skilld/sandbox/internal/machine"
	"skilld/sandbox/native/internal/remote"
	"skilld/sandbox/native/internal/stub"
)

// template is a stub whose root holds the read-only part of a spec. A sandbox
// is forked from it, and so gets a copy of all those mounts in one call. No
// script ever runs in a template.
type template struct {
	*remote.Process
	steps []step // of the spec that it was made for
	later []string
	size  machine.Size // what its made-up files say
	once  sync.Once
	err   error
	// deferred are the steps that are left to each sandbox.
	deferred []int
	// placeholders are the later folders that lie in the root's own file system,
	// where nothing can change them.
	placeholders []string
	// cgroupMounts are those for which it has mount points.
	cgroupMounts []cgroupMount
}

// templateFor builds the template for a spec, unless the zygote has it.
func (s *nativeSandbox) templateFor(steps []step, later []string, size machine.Size) (*template, error) {
	b, z := s.backend, s.zygote
	b.zygotes.mu.Lock()
	i := slices.IndexFunc(z.templates, func(t *template) bool {
		return slices.Equal(t.later, later) && slices.EqualFunc(t.steps, steps, sameInTemplate)
	})
	if i < 0 {
		i, z.templates = len(z.templates), append(z.templates, &template{steps: steps, later: later, size: size})
	}
	t := z.templates[i]
	b.zygotes.mu.Unlock()
	t.once.Do(func() {
		if t.err = b.buildTemplate(z, t, s.host); t.err != nil {
			t.Close()
			b.zygotes.mu.Lock()
			z.templates = slices.DeleteFunc(z.templates, func(other *template) bool { return other == t })
			b.zygotes.mu.Unlock()
		}
	})
	return t, t.err
}

// rootBuilder writes a template's programs.
type rootBuilder struct {
	*remote.Program
	folders  map[string]bool
	files    []string // and links
	mounted  []string
	deferred []string
}

func (b *backend) buildTemplate(z *zygote, t *template, host *machine.Host) (err error) {
	var handle *remote.Handle
	if t.Process, handle, err = z.Spawn(stageHost, unix.CLONE_NEWNS, nil); err != nil {
		return err
	}
	handle.Release()
	r := rootBuilder{Program: t.Program(), folders: map[string]bool{"/": true}}
	r.begin(b.user.Rootful)
	index := 0
	for batch := range slices.Chunk(t.steps, stub.MaxFDs) {
		copies, err := b.copies(z, batch, (*step).shareable)
		if err != nil {
			return err
		}
		for i := 0; i < len(batch) && err == nil; i, index = i+1, index+1 {
			var taken bool
			if taken, err = r.add(batch[i], copies[i]); !taken {
				t.deferred = append(t.deferred, index)
			}
		}
		if err == nil {
			err = r.Send()
		}
		remote.CloseFDs(copies...)
		if err != nil {
			return err
		}
		r.Program = t.Program()
	}
	for _, folder := range t.later {
		r.leave(step{Mount: sandbox.Mount{Target: folder}})
		if !slices.ContainsFunc(t.steps, func(s step) bool { return !s.emptyFolder() && subpath.Within(folder, s.Target) }) {
			t.placeholders = append(t.placeholders, folder)
		}
	}
	b.addMachine(&r, t, host)
	r.enter(b.user.Rootful)
	_, err = r.Ask(0)
	return err
}

// begin stacks an empty file system on /, and makes it the working folder.
// Absolute paths still lead into the host's tree, since a lookup starts beneath
// what is mounted on the root.
func (r *rootBuilder) begin(rootful bool) {
	r.Describe(stageHost, "mount a tmpfs for the root")
	r.Call(unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE, 0)
	if rootful {
		r.Call(unix.SYS_SETFSUID, sandbox.UID)
	}
	root := newMount(r.Program, "tmpfs", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV, "mode", "755")
	r.Call(unix.SYS_MOVE_MOUNT, root, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH)
	r.Call(unix.SYS_FCHDIR, root)
	r.Call(unix.SYS_UMASK, 0o022)

	r.Describe(stageHost, "make /dev")
	for _, folder := range []string{"/dev/pts", "/dev/shm", "/proc", emptyFolder} {
		r.folder(folder)
	}
	r.point(unreadableFile, true)
	// The script has a session of its own, so /dev/tty leads only to a terminal that it made.
	for _, name := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		r.Describe(stageHost, "mount "+name)
		r.point(name, true)
		device := r.Call(unix.SYS_OPEN_TREE, unix.AT_FDCWD, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		restrict(r.Program, device, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC|unix.MOUNT_ATTR_RDONLY)
		attach(r.Program, device, name)
	}
	r.Describe(stageHost, "make the links in /dev")
	for _, link := range [][2]string{
		{"fd", "/proc/self/fd"}, {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
	} {
		r.Call(unix.SYS_SYMLINKAT, link[1], unix.AT_FDCWD, "dev/"+link[0])
	}
	// The kernel mounts a /proc only where a whole one is mounted already. Each
	// sandbox puts its own on top.
	r.Describe(stageHost, "mount proc at /proc")
	r.Call(unix.SYS_MOUNT, "proc", "proc", "proc", nosuidNodevNoexec, "hidepid=ptraceable")
	r.Call(unix.SYS_MOUNT, 0, "proc", 0, unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|nosuidNodevNoexec, 0)
}

// enter leaves the host's tree for good.
func (r *rootBuilder) enter(rootful bool) {
	r.Describe(stageHost, "pivot_root")
	r.Call(unix.SYS_MOUNT_SETATTR, unix.AT_FDCWD, ".", 0, remote.Ref(r.Program, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}), unix.MOUNT_ATTR_SIZE_VER0)
	r.Call(unix.SYS_PIVOT_ROOT, ".", ".")
	r.Call(unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)
	r.Call(unix.SYS_CHDIR, "/")
	if rootful {
		// This gives back root's id for files, which the namespace has no name for.
		r.Call(unix.SYS_SETREUID, -1, -1)
	}
	r.Done()
}

// add reports whether the template could take the step. Mount is the copy of its
// source, if it has one.
func (r *rootBuilder) add(s step, mount int) (taken bool, err error) {
	holds := func(outer string) bool { return subpath.Within(s.Target, outer) }
	inside := func(inner string) bool { return subpath.Within(inner, s.Target) }
	nested := slices.ContainsFunc(r.mounted, holds) || slices.ContainsFunc(r.deferred, holds)
	switch e := s.synthetic; {
	case nested && e != nil && (e.Link != "" || e.Data != nil):
		return false, fmt.Errorf("cannot make %s, which lies in another mount", e.Path)
	case nested:
		// A mount on a file of the host's comes off when the host replaces that.
		r.leave(s)
		return false, nil
	case e != nil && e.Link != "":
		r.inRoot(e.Path, "make the link ", func(dir remote.Word, name string) { r.Call(unix.SYS_SYMLINKAT, e.Link, dir, name) })
	case e != nil && e.Data != nil:
		r.inRoot(e.Path, "make the file ", func(dir remote.Word, name string) {
			file := r.Call(unix.SYS_OPENAT, dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, int(cmp.Or(e.Mode.Perm(), 0o644)))
			r.Call(unix.SYS_WRITE, file, remote.Ref(r.Program, e.Data...), len(e.Data))
			r.Call(unix.SYS_CLOSE, file)
		})
	case e != nil:
		r.Describe(stageMount, "make the folder "+e.Path)
		r.folder(e.Path)
	case s.isAt(mount) && !slices.ContainsFunc(r.deferred, inside):
		r.Describe(stageMount, "make the mount point "+s.Target)
		r.point(s.Target, s.source.IsFile)
		attach(r.Program, r.Give(mount), s.Target)
		r.mounted = append(r.mounted, s.Target)
	default:
		r.leave(s)
		return false, nil
	}
	return true, nil
}

// leave makes the mount point for a step that a sandbox takes.
func (r *rootBuilder) leave(s step) {
	if s.Kind == sandbox.Bind && !slices.ContainsFunc(r.deferred, func(outer string) bool { return subpath.Within(s.Target, outer) }) {
		r.Describe(stageMount, "make the mount point "+s.Target)
		r.point(s.Target, s.source.IsFile)
	}
	r.deferred = append(r.deferred, s.Target)
}

// inRoot makes something in the root's own file system.
func (r *rootBuilder) inRoot(name, what string, create func(dir remote.Word, name string)) {
	r.files = append(r.files, name)
	r.Describe(stageMount, what+name)
	r.folder(path.Dir(name))
	dir := locate(r.Program, path.Dir(name), 0, unix.RESOLVE_NO_XDEV)
	create(dir, path.Base(name))
	r.Call(unix.SYS_CLOSE, dir)
}

func (r *rootBuilder) folder(name string) {
	if !r.folders[name] {
		r.folders[name] = true
		r.point(name, false)
	}
}

// point makes a missing file or folder, unless it lies in another mount: there it
// would stay behind on the host.
func (r *rootBuilder) point(name string, isFile bool) {
	r.folder(path.Dir(name))
	dir := locate(r.Program, path.Dir(name), 0, unix.RESOLVE_NO_XDEV)
	r.Tolerate(unix.EXDEV)
	r.Then(func() {
		if isFile {
			r.Call(unix.SYS_MKNODAT, dir, path.Base(name), unix.S_IFREG, 0)
		} else {
			r.Call(unix.SYS_MKDIRAT, dir, path.Base(name), 0o755)
		}
		r.Tolerate(unix.EEXIST)
		r.Call(unix.SYS_CLOSE, dir)
	}, nil)
}
