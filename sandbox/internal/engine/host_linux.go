package engine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"skilld/sandbox/internal/engine/wire"
	"skilld/sandbox/internal/hostuser"
)

// host is what this machine lets a container be.
type host struct {
	uid, gid int
	groups   []int
	rootful  bool   // skilld is root, and the ids are not its own
	kernel   string // its boot id
	views    error  // why there are none
	idmaps   hostuser.Idmaps
}

func newHost() (*host, error) {
	h := &host{uid: os.Geteuid(), gid: os.Getegid()}
	h.idmaps.Variable = wire.Variable
	if h.uid == 0 {
		user, err := hostuser.Choose()
		if err != nil {
			return nil, err
		}
		if !user.Rootful {
			return nil, errors.New("skilld is root in a user namespace with no other id, so a script would be root too")
		}
		h.uid, h.gid, h.rootful = user.UID, user.GID, true
	} else {
		h.groups, _ = os.Getgroups()
	}
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	h.kernel = strings.TrimSpace(string(id))
	h.views = h.checkViews()
	return h, nil
}

func (h *host) close() { h.idmaps.Close() }

// identify describes a file, and refuses a path with a symlink in it.
func identify(name string) (wire.File, error) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return wire.File{}, err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return wire.File{}, err
	}
	opened, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil {
		return wire.File{}, err
	}
	if opened != name || st.Mode&unix.S_IFMT == unix.S_IFLNK {
		return wire.File{}, errSymlink
	}
	return wire.File{
		Device: st.Dev, Inode: st.Ino, Mode: st.Mode,
		Readable: unix.Access(name, unix.R_OK) == nil, Writable: unix.Access(name, unix.W_OK) == nil,
	}, nil
}

// hasOtherSpellings is false on Linux, where a mount covers all names of its point.
func hasOtherSpellings(string) bool { return false }

// mountsBeneath returns the mount points beneath dir that pass a test, parents first.
func mountsBeneath(dir string, wanted func(*mountinfo.Info) bool) ([]string, error) {
	mounts, err := mountinfo.GetMounts(nil)
	var points []string
	for _, m := range mounts {
		if strings.HasPrefix(m.Mountpoint, dir+"/") && wanted(m) {
			points = append(points, m.Mountpoint)
		}
	}
	slices.Sort(points)
	return slices.Compact(points), err
}

// writableMountsBeneath may miss some, which init then refuses.
func writableMountsBeneath(dir string) []string {
	points, _ := mountsBeneath(dir, func(m *mountinfo.Info) bool { return !strings.HasPrefix(m.Options, "ro") })
	return points
}
