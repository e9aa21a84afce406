package gate

import "golang.org/x/sys/unix"

// chores are system calls that no script waits for. The loop makes them after a reply
// that one does wait for, while the script wakes up, or else before it sleeps.
type chores struct {
	fds      []int
	backings []int32
	releases []uint64 // requests that have been carried out, and want a reply
}

// maxChores bounds the descriptors that stay open when many files are closed at once.
const maxChores = 8

func (l *loop) closeLater(fd int) {
	if len(l.chores.fds) >= maxChores {
		l.doChores()
	}
	if fd != noFD {
		l.chores.fds = append(l.chores.fds, fd)
	}
}

func (l *loop) doChores() {
	c := &l.chores
	for _, fd := range c.fds {
		_ = unix.Close(fd)
	}
	for _, id := range c.backings {
		l.dev.closeBacking(id)
	}
	for _, unique := range c.releases {
		l.dev.finish(unique, 0)
	}
	c.fds, c.backings, c.releases = c.fds[:0], c.backings[:0], c.releases[:0]
}
