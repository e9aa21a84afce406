package native

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"skilld/internal/gitconfig"
	"skilld/internal/subpath"
	"skilld/sandbox"
	"skilld/sandbox/internal/machine"
	"skilld/sandbox/native/internal/cgroup"
	"skilld/sandbox/native/internal/remote"
)

// The made-up files of package machine lie in a tmpfs, which /sys links to and /proc
// is covered from. A template has one for the limits that its first sandbox expected.
// A sandbox with other limits mounts its own on top, so most pay for none.
const (
	machineFolder = "/.skilld/machine"
	// closedFolder holds mounts that a script may know of, but not enter.
	closedFolder = "/.skilld/unlisted"
	cgroupFolder = "/" + machine.CgroupFolder
)

// ownSteps add what the backend has on every image.
var ownSteps = entrySteps([]sandbox.Entry{{Path: gitconfig.Path, Data: []byte(gitconfig.Text)}})

// addMachine gives a template its made-up files, the mount points for cgroups, and
// /var/tmp. Each yields to what the spec has at its place.
func (b *backend) addMachine(r *rootBuilder, t *template, host *machine.Host) {
	r.Describe(stageHost, "make "+machineFolder)
	r.folder(machineFolder)
	b.mountMachine(r.Program, host, t.size)
	link := func(name, target string) {
		if r.isFree(name) {
			r.inRoot(name, "make the link ", func(dir remote.Word, base string) { r.Call(unix.SYS_SYMLINKAT, target, dir, base) })
		}
	}
	link("/var/tmp", "/tmp")
	link("/var/run", "/run")
	link("/"+machine.CPUFolder, machineFolder+"/"+machine.CPUFolder)
	if b.cgroups == nil {
		link(cgroupFolder, machineFolder+cgroupFolder)
	} else if r.isFree(cgroupFolder) {
		t.cgroupMounts = r.prepareCgroups(b.cgroups)
	}
}

// isFree reports whether the spec has no folder at name, and no mount or link on the way to it.
func (r *rootBuilder) isFree(name string) bool {
	holds := func(outer string) bool { return subpath.Within(name, outer) }
	return !r.folders[name] && !slices.ContainsFunc(slices.Concat(r.mounted, r.deferred, r.files), holds)
}

func (b *backend) mountMachine(p *remote.Program, host *machine.Host, size machine.Size) {
	files := host.Files(size)
	if b.cgroups == nil {
		files = append(files, size.CgroupFiles()...)
	} else if b.cgroups.V2() {
		files = append(files, machine.File{Path: machine.Controllers, Text: machine.ControllersV2})
	}
	p.Describe(stageHost, "make the files that describe the sandbox")
	mount := newMount(p, "tmpfs", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC, "mode", "755")
	made := map[string]bool{".": true}
	var folder func(name string)
	folder = func(name string) {
		if !made[name] {
			made[name] = true
			folder(path.Dir(name))
			p.Call(unix.SYS_MKDIRAT, mount, name, 0o755)
		}
	}
	for _, f := range files {
		folder(path.Dir(f.Path))
		file := p.Call(unix.SYS_OPENAT, mount, f.Path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o444)
		p.Call(unix.SYS_WRITE, file, f.Text, len(f.Text))
		p.Call(unix.SYS_CLOSE, file)
	}
	restrict(p, mount, unix.MOUNT_ATTR_RDONLY)
	attach(p, mount, machineFolder)
}

// showSize has init make the sandbox look as large as size, once it has its /proc.
func (s *nativeSandbox) showSize(p *remote.Program, size machine.Size) {
	if size != s.size {
		s.size = size
		s.mountMachine(p, s.host, size)
	}
	p.Describe(stageHost, "cover the host's size in /proc")
	names := machine.ProcFiles
	if s.cgroups != nil && s.cgroups.V2() {
		names = append(slices.Clip(names), machine.Controllers)
	}
	for _, name := range names {
		p.Call(unix.SYS_MOUNT, machineFolder+"/"+name, "/"+name, 0, unix.MS_BIND, 0)
		p.Tolerate(unix.ENOENT)
	}
}

// resize costs nothing if a run has the limits that its spec expected.
func (s *nativeSandbox) resize(l sandbox.Limits) error {
	size := s.host.Within(l)
	if size == s.size {
		return nil
	}
	p := s.init.Program()
	s.showSize(p, size)
	return p.Send()
}

// cgroupMount shows the root of its maker's cgroup namespace. The JVM finds its
// limits only through the mount table, so no made-up file will do.
type cgroupMount struct{ fsType, target, options string }

func (m cgroupMount) mount(p *remote.Program) {
	p.Call(unix.SYS_MOUNT, m.fsType, "."+m.target, m.fsType, unix.MS_RDONLY|nosuidNodevNoexec, m.options)
	p.Tolerate() // the limits hold without it, so a host may forbid it
}

// prepareCgroups returns the mounts that each sandbox makes of its own cgroup.
func (r *rootBuilder) prepareCgroups(tree *cgroup.Tree) (mounts []cgroupMount) {
	r.Describe(stageHost, "make the mount points for cgroups")
	if tree.V2() {
		r.folder(cgroupFolder)
		return []cgroupMount{{fsType: "cgroup2", target: cgroupFolder}}
	}
	r.folder(closedFolder)
	r.Call(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	for _, h := range tree.Hierarchies() {
		m := cgroupMount{fsType: "cgroup", target: cgroupFolder + "/" + h.Name, options: h.Controllers}
		if h.HasGroups {
			r.folder(m.target)
			mounts = append(mounts, m)
			continue
		}
		// It shows skilld's own cgroup and all beneath, so it is there only to be listed.
		m.target = closedFolder + "/" + h.Name
		r.folder(m.target)
		m.mount(r.Program)
	}
	r.Call(unix.SYS_FCHMODAT, unix.AT_FDCWD, "."+closedFolder, 0)
	return mounts
}
