package gate

import (
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/inotify"
)

// The kernel may keep a name and its attributes only while a watch would report a
// change to them. The gate then has it drop the attributes, and so the next use of the
// name reaches the gate, whose ESTALE makes the kernel look the name up again.
//
// The name itself is never invalidated. That call waits, past SIGKILL, for a lock
// that a request can hold: were skilld killed then, its thread would keep /dev/fuse
// open, and the request would never end. For the same reason no absence is cached.

const (
	// cacheTime bounds how long a change that raises no event can go unseen.
	cacheTime = time.Second
	// eventPause is the least time between two looks at the events. The script's
	// own writes raise them too, and are cheaper in batches.
	eventPause = time.Millisecond
	// clockTick is the coarsest step of a local file system's times.
	clockTick = 10 * time.Millisecond
)

// needsWatch reports whether its parent's watch would miss some changes to a node.
func (n *node) needsWatch() bool { return n.top || n.file.kind == unix.S_IFDIR }

// watch starts to watch a node that needs it, and that is open as fd. It then
// fills in st again, so that no change falls between the two.
func (fs *fileSystem) watch(n *node, fd int, st *unix.Stat_t) {
	if n.watch != 0 || !n.needsWatch() {
		return
	}
	if fd == noFD {
		n.watch = neverChanges
	} else if fs.watcher.add(n, fd, st.Dev) && unix.Fstat(fd, st) != nil {
		fs.watcher.remove(n)
	}
}

// entryTime returns how long the kernel may remember that a name exists.
func (fs *fileSystem) entryTime(n *node) time.Duration {
	if n.parent != nil && n.parent.watch == 0 {
		return 0
	}
	return fs.cacheTime
}

// attrTime returns how long it may remember st.
func (fs *fileSystem) attrTime(n *node, st *unix.Stat_t) time.Duration {
	switch {
	case n.displaced, !n.attached(), n.watch == 0 && n.needsWatch():
		return 0
	case st.Nlink > 1 && n.file.kind != unix.S_IFDIR:
		return 0 // it can change through another name
	}
	return fs.entryTime(n)
}

// settled reports whether any further change must give st another ctime.
func (fs *fileSystem) settled(st *unix.Stat_t) bool {
	return fs.now.Sub(time.Unix(st.Ctim.Unix())) > 2*clockTick
}

// fresh reports whether the kernel has the node's attributes, and will for a while.
func (fs *fileSystem) fresh(n *node) bool { return n.cached && fs.now.Sub(n.told) < fs.cacheTime/2 }

// changed reports whether st differs from what the kernel was last told, but for the time of access.
func (fs *fileSystem) changed(n *node, st *unix.Stat_t) bool {
	now := attributes(st, fs.rootDev, fs.process)
	now.Atime, now.Atimensec = n.attr.Atime, n.attr.Atimensec
	return now != n.attr
}

// dropAttributes has the kernel ask for a node's attributes again.
func (fs *fileSystem) dropAttributes(n *node) {
	// ENOENT: the kernel has yet to take in the reply that named the node, or has forgotten it.
	if n.cached && fs.dev.dropAttributes(n.id) != nil && fs.now.Sub(n.told) < fs.cacheTime {
		fs.early[n] = struct{}{}
		return
	}
	n.cached, n.superseded = false, false
	delete(fs.early, n)
}

// displace stops caching a node and all beneath it, until each is found at its path again.
func (fs *fileSystem) displace(n *node) {
	n.displaced = true
	fs.dropAttributes(n)
	fs.watcher.remove(n)
	for _, child := range n.children {
		fs.displace(child)
	}
}

// catchUp tells the kernel of every change that has been reported so far.
func (fs *fileSystem) catchUp() {
	fs.caughtUp = fs.now
	for n := range fs.early {
		fs.dropAttributes(n)
	}
	if fs.watcher.fd == noFD {
		return
	}
	fs.watcher.begun.Add(1)
	defer fs.watcher.ended.Add(1)
	lost := fs.watcher.full
	for event := range inotify.Queued(fs.watcher.fd) {
		fs.lastEvent = fs.now
		lost = lost || event.Mask&unix.IN_Q_OVERFLOW != 0
		for _, n := range fs.watcher.nodes[event.Watch] {
			fs.apply(n, event)
		}
	}
	if !lost {
		return
	}
	// Start anew, with watches on the folders that are used from now on.
	for n := range fs.watcher.all() {
		fs.dropAttributes(n)
		for _, child := range n.children {
			fs.dropAttributes(child)
		}
	}
	fs.watcher.stop()
}

// apply acts on an event of n's watch. It may be of the script's own doing.
func (fs *fileSystem) apply(n *node, event inotify.Event) {
	if event.Mask&unix.IN_IGNORED != 0 {
		fs.displace(n)
		return
	}
	if event.Name != "" {
		if event.Mask&listingEvents != 0 {
			fs.dropAttributes(n)
		}
		// What had the name before a creation has had an event of its own.
		if n = n.children[event.Name]; n == nil || event.Mask&unix.IN_CREATE != 0 {
			return
		}
	}
	var st unix.Stat_t
	if event.Mask&(listingEvents|selfEvents) == 0 {
		// The kernel ignores a reply that our call crosses, and a read then ends at the size
		// that it knew before. So it is not told of a change that the last reply had.
		if n.cached && (n.file.kind != unix.S_IFREG || n.superseded || fs.statPath(n.nameKey, &st) != nil || fs.changed(n, &st)) {
			fs.dropAttributes(n)
		}
		return
	}
	fs.dropAttributes(n)
	if fs.statPath(n.nameKey, &st) != nil || identify(&st) != n.file {
		fs.displace(n)
	}
}
