package gate

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (f *Forest) serve(dev *os.File, uid, gid uint32) error {
	// A copy is outside Go's poller, and may block.
	fd, err := unix.FcntlInt(dev.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	_ = dev.Close()
	if err == nil {
		fs := newForestFS(f, fuse.Owner{Uid: uid, Gid: gid})
		err = errors.Join(fs.run(device(fd)), fs.close(), unix.Close(fd))
	}
	if err != nil {
		return fmt.Errorf("the gate for %s: %w", f.Target, err)
	}
	return nil
}

// run answers one request at a time until the unmount.
func (fs *forestFS) run(dev device) error {
	if err := unix.SetNonblock(int(dev), false); err != nil {
		return err
	}
	in, out := buffers.Get().(*[bufferSize]byte), buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(in)
	defer buffers.Put(out)
	protocol := fuse.NewProtocolServer(fs, &fuse.MountOptions{
		MaxWrite:           maxTransfer,
		DisableXAttrs:      true,
		DisableReadDirPlus: true,
		Logger:             log.New(io.Discard, "", 0),
		PanicHandler: func(cause any) fuse.Status {
			fs.failure = fmt.Errorf("internal fault: %v", cause)
			return fuse.EIO
		},
	})
	for fs.failure == nil {
		n, err := unix.Read(int(dev), in[:])
		switch {
		case errors.Is(err, unix.ENODEV):
			return nil
		case errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT):
			continue
		case err != nil:
			return err
		}
		h := header(in[:n])
		if h.Opcode == opInterrupt { // of a request that has been answered by now
			continue
		}
		if h.Opcode == opLookup && h.NodeId == fuse.FUSE_ROOT_ID && string(in[len(bytesOf(h)):n]) == reservedName {
			dev.fail(h.Unique, fuse.EINVAL)
		} else if n, code := protocol.HandleRequest([][]byte{in[:n]}, [][]byte{out[:]}); !code.Ok() {
			dev.fail(h.Unique, code)
		} else if n > 0 {
			dev.send(out[:n])
		}
	}
	return fs.failure
}

// enter makes the tree that holds a container path the current one, and returns
// the path within it. The thread then has only the access of that tree's owner.
func (fs *forestFS) enter(name string) (rel string, err error) {
	tree := name
	for fs.Trees[tree] == "" {
		if tree == "/" {
			return "", unix.ENOENT
		}
		tree = path.Dir(tree)
	}
	if tree != fs.tree {
		if fs.failure = fs.leave(); fs.failure != nil {
			return "", unix.EIO
		}
		h, err := fs.open(tree)
		if err != nil {
			return "", err
		}
		if fs.restore, fs.failure = actAs(h.owner); fs.failure != nil {
			fs.release(tree, h)
			return "", unix.EIO
		}
		fs.host, fs.tree = h, tree
	}
	return strings.TrimPrefix(name[len(tree):], "/"), nil
}

// maxKept bounds the descriptors of a run that reads every skill.
const maxKept = 16

// open keeps the first trees open, the running skill's among them, so that they
// outlast a move of their folders as a bind mount would.
func (fs *forestFS) open(tree string) (*host, error) {
	if h := fs.kept[tree]; h != nil {
		return h, nil
	}
	h, err := openHost(fs.Trees[tree])
	if err == nil && len(fs.kept) < maxKept {
		fs.kept[tree] = h
	}
	return h, err
}

func (fs *forestFS) release(tree string, h *host) {
	if fs.kept[tree] == nil {
		h.close()
	}
}

func (fs *forestFS) leave() error {
	if fs.tree == "" {
		return nil
	}
	fs.release(fs.tree, fs.host)
	fs.tree = ""
	return fs.restore()
}

// pin returns a descriptor, for the caller to close, of what is at a container
// path within a tree.
func (fs *forestFS) pin(name string, st *unix.Stat_t) (int, error) {
	rel, err := fs.enter(name)
	if err != nil {
		return -1, err
	}
	fd, err := fs.host.pin(rel)
	if err != nil {
		return -1, err
	}
	if err = unix.Fstat(fd, st); err == nil && st.Dev != fs.host.stat.Dev {
		err = refuseProc(fd)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (fs *forestFS) stat(name string, st *unix.Stat_t) error {
	if folder := fs.madeUp[name]; folder != nil {
		*st = unix.Stat_t{Ino: folder.inode, Mode: unix.S_IFDIR | 0o755, Nlink: 1}
		return nil
	}
	fd, err := fs.pin(name, st)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func (fs *forestFS) checkSpelling(dir, name string) error {
	if fs.madeUp[dir] != nil {
		return nil
	}
	var st unix.Stat_t
	fd, err := fs.pin(dir, &st)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return fs.host.checkSpelling(fd, name)
}
