package hostfs

import (
	"crypto/rand"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Draft is a file that appears whole or not at all. It has no name while it is
// written, where the file system can do that.
type Draft struct {
	*os.File
	stage int    // the folder of its temporary name
	name  string // that name, while it has one
}

// NewDraft starts a file that will go in or beneath the folder near. If it needs
// a temporary name, it gets it in the folder aside, provided that this is on the
// same file system and can be written to, and otherwise in near.
func NewDraft(near, aside string) (*Draft, error) {
	stage := near
	var a, b unix.Stat_t
	if unix.Lstat(near, &a) == nil && unix.Lstat(aside, &b) == nil && a.Dev == b.Dev && unix.Access(aside, unix.W_OK) == nil {
		stage = aside
	}
	dir, err := open(stage, searchOnly|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	d := &Draft{stage: dir}
	fd, err := createUnnamed(dir)
	if errors.Is(err, unix.EOPNOTSUPP) {
		d.name = temporaryName()
		fd, err = unix.Openat(dir, d.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	}
	if err != nil {
		_ = unix.Close(dir)
		return nil, err
	}
	d.File = os.NewFile(uintptr(fd), "draft")
	return d, nil
}

func temporaryName() string { return ".skilld-" + rand.Text() }

// Finish gives the draft the permissions and owner of like, and syncs it.
func (d *Draft) Finish(like Info) (Info, error) {
	fd := int(d.Fd())
	if os.Geteuid() == 0 {
		if err := unix.Fchown(fd, int(like.UID), int(like.GID)); err != nil {
			return Info{}, err
		}
	}
	if err := unix.Fchmod(fd, like.Mode&0o777); err != nil {
		return Info{}, err
	}
	if err := d.Sync(); err != nil {
		return Info{}, err
	}
	return stat(fd)
}

// Publish durably puts the draft at name, in place of any file there.
func (d *Draft) Publish(name string) error {
	return inParent(name, func(dir int, base string) error {
		if err := d.place(dir, base); err != nil {
			return err
		}
		return syncFolder(dir)
	})
}

func (d *Draft) place(dir int, base string) error {
	if d.name == "" {
		if err := linkUnnamed(d.File, dir, base); !errors.Is(err, unix.EEXIST) {
			return err
		}
		// Only a rename can replace, and it needs a name to start from.
		name := temporaryName()
		if err := linkUnnamed(d.File, d.stage, name); err != nil {
			return err
		}
		d.name = name
	}
	err := unix.Renameat(d.stage, d.name, dir, base)
	if err == nil {
		d.name = ""
	}
	return err
}

// Close drops the draft, unless it was published.
func (d *Draft) Close() error {
	if d.name != "" {
		_ = unix.Unlinkat(d.stage, d.name, 0)
	}
	_ = unix.Close(d.stage)
	return d.File.Close()
}
