package engine

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/hostuser"
)

// An engine binds paths, so a view or an idmapped mount has to be mounted on the
// host for it. This file makes the only such mounts. Each is on a new, empty
// point in the state folder, and is detached once the container holds it.

// stage returns the host path that gives the container what m asks for.
func (l *layout) stage(m contract.Mount, folder bool) (string, error) {
	if m.View != nil && l.host.views != nil {
		return "", fmt.Errorf("it needs FUSE: %w", l.host.views)
	}
	if !l.host.rootful {
		return l.stageAsUser(m, folder)
	}
	tree, err := l.detach(m, folder)
	if tree < 0 {
		// Without the mapping a script can still read what everyone can.
		return m.Source, err
	}
	defer unix.Close(tree)
	return l.mount(folder, func(point string) error {
		return unix.MoveMount(tree, "", unix.AT_FDCWD, point, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

// detach has root make a view or an idmapped mount, in no mount namespace. It
// returns -1 for a read-only source that can have neither.
func (l *layout) detach(m contract.Mount, folder bool) (int, error) {
	view := m.View
	if view == nil {
		access, tree, err := l.host.idmaps.Choose(m, hostuser.User{UID: l.host.uid, GID: l.host.gid}, l.host.views == nil)
		if err != nil || access != hostuser.Fallback {
			return tree, err
		}
		view = m.Fallback()
	}
	dev, tree, err := hostuser.FUSE{IsFile: !folder, Writable: m.Writable, UID: l.host.uid, GID: l.host.gid}.Detached()
	if err != nil {
		return -1, fmt.Errorf("mount FUSE: %w", err)
	}
	l.views.Serve(view, m.Target, dev, l.host.uid, l.host.gid)
	return tree, nil
}

// checkPoint guards every mount and unmount: <state>/engine-v1/<owner>/<sandbox>/<point>.
func checkPoint(point string) error {
	owner := filepath.Dir(filepath.Dir(point))
	if !strings.HasPrefix(filepath.Base(owner), ownerPrefix) || filepath.Base(filepath.Dir(owner)) != stateFolder {
		return fmt.Errorf("%s is not a mount point of skilld's", point)
	}
	return nil
}

func (l *layout) mount(folder bool, attach func(point string) error) (string, error) {
	// An engine that does not see the mount finds this mode, and is refused.
	mode := os.FileMode(0)
	if !l.host.rootful {
		mode = 0o300 // the least that fusermount accepts
	}
	point, err := l.makeEmpty(folder, mode)
	if err != nil {
		return "", err
	}
	if err := checkPoint(point); err != nil {
		return "", err
	}
	if err := attach(point); err != nil {
		return "", fmt.Errorf("mount it in the state folder: %w", err)
	}
	l.staged = append(l.staged, point)
	return point, nil
}

func (h *host) checkViews() error {
	if err := hostuser.CheckFUSE(); err != nil || h.rootful {
		return err
	}
	if _, err := exec.LookPath(fusermount); err != nil {
		return fmt.Errorf("%w; install fuse3", err)
	}
	config, _ := os.ReadFile("/etc/fuse.conf")
	for line := range strings.Lines(string(config)) {
		if strings.TrimSpace(line) == "user_allow_other" {
			return nil
		}
	}
	return errors.New("the engine may not enter a user's FUSE mount; add the line user_allow_other to /etc/fuse.conf, or use the native backend")
}

func (l *layout) stageAsUser(m contract.Mount, folder bool) (string, error) {
	if m.View == nil {
		return m.Source, nil
	}
	return l.mount(folder, func(point string) error {
		dev, err := mountFUSEAsUser(point, m.Writable)
		if err == nil {
			l.views.Serve(m.View, m.Target, dev, l.host.uid, l.host.gid)
		}
		return err
	})
}

const fusermount = "fusermount3"

// mountFUSEAsUser has the setuid helper mount, and hand back the device.
func mountFUSEAsUser(point string, writable bool) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "socket")
	defer theirs.Close()
	options := "fsname=skilld,allow_other,default_permissions"
	if !writable {
		options += ",ro"
	}
	cmd := exec.Command(fusermount, "-o", options, "--", point)
	cmd.Env, cmd.ExtraFiles = []string{"_FUSE_COMMFD=3"}, []*os.File{theirs}
	if err := runHelper(cmd); err != nil {
		return -1, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return -1, errors.Join(errors.New(fusermount+" handed over no device"), err)
}

func runHelper(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}

func unmount(point string) error {
	if err := checkPoint(point); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return runHelper(exec.Command(fusermount, "-u", "-z", "--", point))
	}
	if err := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil {
		return fmt.Errorf("unmount %s: %w", point, err)
	}
	return nil
}

// unstage takes our mounts off the host. Those of the container stay.
func (l *layout) unstage() (err error) {
	for _, point := range l.staged {
		err = errors.Join(err, unmount(point))
		// This also detaches the copies in mount namespaces made meanwhile, which
		// would keep a view alive.
		_ = os.Remove(point)
	}
	l.staged = nil
	return err
}

// unmountBeneath fails unless it leaves nothing mounted beneath dir.
func unmountBeneath(dir string) error {
	all := func(*mountinfo.Info) bool { return true }
	points, err := mountsBeneath(dir, all)
	if err != nil || len(points) == 0 {
		return err
	}
	// A point takes the mounts beneath it along.
	points = slices.DeleteFunc(points, func(point string) bool { return checkPoint(point) != nil })
	for _, point := range points {
		err = errors.Join(err, unmount(point))
	}
	left, unknown := mountsBeneath(dir, all)
	if len(left) > 0 {
		return errors.Join(fmt.Errorf("%s is still mounted", left[0]), err)
	}
	return unknown
}
