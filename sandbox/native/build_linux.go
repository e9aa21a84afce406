package native

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
	"skilld/sandbox"
	"skilld/sandbox/internal/hostuser"
	"skilld/sandbox/native/internal/pid1"
)

// build has the first process make the file system and enter it.
func (s *box) build(spec sandbox.Spec) error {
	if s.group != nil {
		var tasks []int
		for _, f := range s.group.Tasks() {
			tasks = append(tasks, int(f.Fd()))
		}
		s.init.send(pid1.Join, tasks)
	}
	groups := ""
	if s.user.Borrowed {
		groups = pid1.DropGroups
	}
	s.init.send(pid1.Begin, nil, pid1.Number(sandbox.UID), pid1.Number(sandbox.GID), groups)
	for _, entry := range spec.Image.Entries {
		if err := s.addEntry(entry); err != nil {
			return buildError(err)
		}
	}
	for _, mount := range spec.Mounts {
		if err := s.addMount(mount); err != nil {
			return buildError(err)
		}
	}
	filter, err := s.filter()
	if err != nil {
		return err
	}
	s.init.send(pid1.Enter, nil, string(filter))
	fds, err := s.init.receiveFDs(2)
	if err != nil {
		return buildError(err)
	}
	s.proc, s.shm = os.NewFile(uintptr(fds[0]), "/proc"), os.NewFile(uintptr(fds[1]), "/dev/shm")
	return nil
}

// buildError tells a host that allows no sandbox from a mount that is at fault.
func buildError(err error) error {
	step, ok := errors.AsType[*stepError](err)
	if errors.Is(err, errInitGone) || ok && step.general {
		return explainSetUp(err)
	}
	return refusal.Unavailable.Errorf("mount_failed", "cannot build the sandbox: %w", err)
}

func (s *box) addEntry(e sandbox.Entry) error {
	switch {
	case e.Source != "":
		return s.bind(sandbox.Mount{Source: e.Source, Target: e.Path}, false)
	case e.Link != "":
		s.init.send(pid1.Link, nil, e.Path, e.Link)
	case e.Data != nil:
		s.init.send(pid1.File, nil, e.Path, pid1.Number(uint32(cmp.Or(e.Mode.Perm(), 0o644))), string(e.Data))
	default:
		s.init.send(pid1.Folder, nil, e.Path)
	}
	return nil
}

func (s *box) addMount(m sandbox.Mount) error {
	switch {
	case m.Kind == sandbox.Pin:
		s.init.send(pid1.Pin, nil, m.Target, access(m))
	case m.Kind == sandbox.Hide:
		s.init.send(pid1.Hide, nil, m.Target)
	case m.View != nil:
		return s.mountView(m, m.View)
	default:
		return s.bind(m, true)
	}
	return nil
}

func (s *box) bind(m sandbox.Mount, asOwner bool) error {
	if !s.user.Borrowed {
		s.init.send(pid1.Bind, nil, m.Target, access(m), m.Source)
		return nil
	}
	// The borrowed user may not be able to reach the source, so we open it.
	tree, err := hostuser.DetachedCopy(m.Source, m.Writable)
	if err != nil {
		return fmt.Errorf("open the source of %s: %w", m.Target, err)
	}
	defer unix.Close(tree)
	if asOwner {
		if err := s.idmaps.Apply(tree, s.user); err != nil {
			if m.Fallback != nil && s.features.Views == nil {
				return s.mountView(m, m.Fallback())
			}
			// Without the mapping a script can still read what everyone can.
			if m.Writable {
				return fmt.Errorf("a script could not write to %s: its file system has no idmapped mounts (%w), "+
					"and FUSE cannot stand in; run skilld as the folder's owner", m.Target, err)
			}
		}
	}
	s.init.send(pid1.Bind, []int{tree}, m.Target)
	return nil
}

func (s *box) mountView(m sandbox.Mount, view sandbox.View) error {
	if err := s.features.Views; err != nil {
		return fmt.Errorf("%s needs FUSE: %w", m.Target, err)
	}
	rootType := uint32(unix.S_IFDIR)
	if info, err := os.Stat(m.Source); err == nil && !info.IsDir() {
		rootType = unix.S_IFREG
	}
	if !s.user.Borrowed {
		s.init.send(pid1.View, nil, m.Target, access(m), pid1.Number(rootType), pid1.Number(sandbox.UID), pid1.Number(sandbox.GID))
		fds, err := s.init.receiveFDs(1)
		if err == nil {
			s.serve(view, m.Target, fds[0], sandbox.UID, sandbox.GID)
		}
		return err
	}
	dev, mount, err := pid1.NewView(access(m), rootType, s.user.UID, s.user.GID)
	if err != nil {
		return fmt.Errorf("mount FUSE at %s: %w", m.Target, err)
	}
	defer unix.Close(mount)
	s.serve(view, m.Target, dev, s.user.UID, s.user.GID)
	s.init.send(pid1.Bind, []int{mount}, m.Target)
	return nil
}

func (s *box) serve(view sandbox.View, target string, dev, uid, gid int) {
	s.views.Go(func() {
		// A nil error is an unmount, which comes only when the sandbox ends.
		if err := view.Serve(os.NewFile(uintptr(dev), "/dev/fuse"), uint32(uid), uint32(gid)); err != nil {
			select {
			case s.viewEnded <- fmt.Errorf("the file system at %s failed: %w", target, err):
			default:
			}
		}
	})
}

func access(m sandbox.Mount) string {
	if m.Writable {
		return pid1.Writable
	}
	return pid1.ReadOnly
}
