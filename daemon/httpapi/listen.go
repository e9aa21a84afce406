package httpapi

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"

	"skilld/daemon"
	"skilld/internal/lease"
	"skilld/internal/regular"
)

// Listen makes the socket. It replaces one that a dead daemon left, and nothing
// else. Closing the listener removes it. A socket that systemd hands over is
// taken instead.
func Listen(socket daemon.Socket) (_ net.Listener, err error) {
	if files := activation.Files(true); len(files) > 0 {
		return activated(files, socket.Path)
	}
	if limit := len(unix.RawSockaddrUnix{}.Path); len(socket.Path) >= limit {
		return nil, fmt.Errorf("the socket's path %s is too long: the limit is %d bytes; give a shorter one with --socket", socket.Path, limit-1)
	}
	group, err := groupID(socket.Group)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(socket.Path), 0o755); err != nil {
		return nil, fmt.Errorf("make the socket's folder: %w", err)
	}
	// Two daemons that start at once must not both find the socket stale.
	// The wait is brief and may time out, since anyone can lock a folder such as /tmp.
	turn, err := lease.WaitFor(time.Second, filepath.Dir(socket.Path), lease.Exclusive)
	if regular.HostFault(err) {
		return nil, err
	}
	defer turn.Release()
	if err := removeStale(socket.Path); err != nil {
		return nil, err
	}
	// The socket is private from its first moment.
	umask := unix.Umask(0o077)
	listener, err := net.Listen("unix", socket.Path)
	unix.Umask(umask)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chown(socket.Path, -1, group), os.Chmod(socket.Path, socket.Mode)); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// activated takes systemd's socket. It must be at the configured path, which is
// the one hidden from scripts.
func activated(files []*os.File, path string) (net.Listener, error) {
	defer files[0].Close()
	listener, err := net.FileListener(files[0])
	if err != nil {
		return nil, fmt.Errorf("the socket from systemd: %w", err)
	}
	if len(files) > 1 || listener.Addr().String() != path {
		listener.Close()
		return nil, fmt.Errorf("systemd must hand over one socket, at %s, but gave %d, the first at %s", path, len(files), listener.Addr())
	}
	return listener, nil
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket; choose another path with --socket", path)
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
		return fmt.Errorf("a daemon is already listening on %s", path)
	}
	if !errors.Is(err, unix.ECONNREFUSED) {
		return fmt.Errorf("%s may be in use: %w", path, err)
	}
	return os.Remove(path)
}

// groupID returns -1, which changes nothing, for no group.
func groupID(name string) (int, error) {
	if name == "" {
		return -1, nil
	}
	if id, err := strconv.Atoi(name); err == nil {
		return id, nil
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return 0, fmt.Errorf("socket_group: %w", err)
	}
	return strconv.Atoi(group.Gid)
}
