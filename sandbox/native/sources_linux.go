package native

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"skilld/sandbox"
	"skilld/sandbox/internal/hostuser"
	"skilld/sandbox/native/internal/remote"
	"skilld/sandbox/native/internal/stub"
)

// Each mount reaches a sandbox detached, that is, in no mount namespace. Root
// makes them itself, since the sandbox's host user may not be able to reach a source.
// Any other user has a zygote make them.

// copies returns a copy of the source of each wanted step. It is -1 for the
// others, and where the step's fallback is needed.
func (b *backend) copies(z *zygote, steps []step, wanted func(*step) bool) (_ []int, err error) {
	copies := slices.Repeat([]int{-1}, len(steps))
	if !b.user.Rootful {
		return copies, z.copyInto(copies, steps, wanted)
	}
	for i := 0; i < len(steps) && err == nil; i++ {
		if wanted(&steps[i]) {
			copies[i], err = b.copyAsRoot(&steps[i])
		}
	}
	if err != nil {
		remote.CloseFDs(copies...)
	}
	return copies, err
}

func (b *backend) copyAsRoot(s *step) (tree int, err error) {
	access := hostuser.Unmapped
	if s.asOwner {
		access, tree, err = b.idmaps.Choose(s.Mount, b.user, b.features.Views == nil)
	}
	if err == nil && access == hostuser.Unmapped {
		tree, err = hostuser.DetachedCopy(s.Mount)
	}
	if err != nil {
		return -1, fmt.Errorf("%s: %w", s.Target, err)
	}
	return tree, nil
}

func (z *zygote) copyInto(copies []int, steps []step, wanted func(*step) bool) error {
	p := z.Program()
	var trees []remote.Word
	var places []*int
	for i, s := range steps {
		if wanted(&s) {
			p.Describe(stageMount, "open the source of "+s.Target)
			how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
			source := p.Call(unix.SYS_OPENAT2, unix.AT_FDCWD, s.Source, remote.Ref(p, how), unix.SizeofOpenHow)
			trees, places = append(trees, copyTree(p, source, s.Writable)), append(places, &copies[i])
		}
	}
	if len(trees) == 0 {
		return nil
	}
	p.Done(trees...)
	fds, err := p.Ask(len(trees))
	for i, fd := range fds {
		*places[i] = fd
	}
	return err
}

// newView returns a detached FUSE mount that is being served.
func (s *nativeSandbox) newView(m step) (int, error) {
	if err := s.features.Views; err != nil {
		return -1, fmt.Errorf("%s needs FUSE: %w", m.Target, err)
	}
	view := m.View
	if view == nil {
		view = m.Fallback()
	}
	fuse, detach := hostuser.FUSE{IsFile: m.source.IsFile, Writable: m.Writable, UID: sandbox.UID, GID: sandbox.GID}, s.zygote.detachFUSE
	if s.user.Rootful {
		fuse.UID, fuse.GID, detach = s.user.UID, s.user.GID, hostuser.FUSE.Detached
	}
	dev, mount, err := detach(fuse)
	if err != nil {
		return -1, fmt.Errorf("mount FUSE at %s: %w", m.Target, err)
	}
	device, err := hostuser.DeviceOf(mount)
	if err != nil {
		remote.CloseFDs(dev, mount)
		return -1, fmt.Errorf("look at %s: %w", m.Target, err)
	}
	if m.Writable {
		s.viewDevices = append(s.viewDevices, device)
	}
	s.servesViews = true
	s.views.Serve(view, m.Target, dev, fuse.UID, fuse.GID)
	return mount, nil
}

// detachFUSE opens the device too, since the kernel wants both done in one user namespace.
func (z *zygote) detachFUSE(fuse hostuser.FUSE) (dev, mount int, err error) {
	const known = stub.KeptFD + 2 // the option takes its number as text
	p := z.Program()
	p.Describe(stageMount, "make a file system")
	p.Call(unix.SYS_DUP3, p.Call(unix.SYS_OPENAT, unix.AT_FDCWD, "/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC), known, unix.O_CLOEXEC)
	p.Done(remote.Put(p, int32(known)), newMount(p, "fuse", hostuser.Attributes(fuse.Writable), fuse.Options(known)...))
	fds, err := p.Ask(2)
	if err != nil {
		return -1, -1, err
	}
	return fds[0], fds[1], nil
}
