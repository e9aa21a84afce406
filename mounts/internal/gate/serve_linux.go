package gate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/mounts/internal/guard"
)

// The requests that the loop must tell apart, from linux/fuse.h.
const (
	opLookup    = 1
	opRename    = 12
	opRead      = 15
	opWrite     = 16
	opFsync     = 20
	opInit      = 26
	opFsyncDir  = 30
	opSetLk     = 32
	opSetLkWait = 33
	opInterrupt = 36
	opFallocate = 43
	opRename2   = 45
)

const (
	maxTransfer = 256 << 10
	bufferSize  = maxTransfer + 4096

	// spinTime is how long the loop polls for another request before it
	// sleeps. Waking a thread costs more than most requests do.
	spinTime = 50 * time.Microsecond
	// spinPause is how many sleeps follow a spin that found nothing. On a busy
	// host, spinning would only keep the script from the CPU.
	spinPause = 16
	// lockRetry is how often a blocked lock is tried again.
	lockRetry = 5 * time.Millisecond

	// reservedName, in the root, is one for which go-fuse makes up a file.
	reservedName = ".go-fuse-epoll-hack\x00"
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// A server answers the kernel on a device until the file system is unmounted.
type server interface {
	serve(dev device, process fuse.Owner) error
}

func serve(s server, target string, dev *os.File, uid, gid uint32) error {
	// A copy is outside Go's poller, which every request would wake.
	fd, err := dup(int(dev.Fd()))
	_ = dev.Close()
	if err == nil {
		defer unix.Close(fd)
		err = s.serve(device(fd), fuse.Owner{Uid: uid, Gid: gid})
	}
	if err != nil {
		return fmt.Errorf("the gate for %s: %w", target, err)
	}
	return nil
}

func (g *Gate) serve(dev device, process fuse.Owner) (err error) {
	if err := unix.SetNonblock(int(dev), true); err != nil {
		return err
	}
	fs, err := newFileSystem(g, dev, process)
	if err != nil {
		return err
	}
	defer fs.close()

	restore, err := actAs(fs.host.owner)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, restore()) }()
	return fs.run(fs, &fs.host.renames.RWMutex, true)
}

// loop carries requests from the kernel to the file system that embeds it.
// go-fuse's own server is not used: it cannot be stopped, and spreads requests
// over threads.
type loop struct {
	dev      device
	protocol *fuse.ProtocolServer
	renames  *sync.RWMutex // see renameLock
	in, out  *[bufferSize]byte
	failure  error
	pause    int // sleeps left before the next spin

	// directWrites says that the kernel drops the pages that a direct write covers.
	directWrites bool
	// stale is a file whose cached pages must go before this request's reply.
	stale *node

	blocked   [][]byte // requests that wait for a lock
	lastRetry time.Time
	deferred  atomic.Int32 // replies that goroutines have yet to send
	held      held
}

// run serves fs until the unmount. Without fileLocks, the kernel keeps them itself.
func (l *loop) run(fs fuse.RawFileSystem, renames *sync.RWMutex, fileLocks bool) error {
	l.renames, l.in, l.out = renames, buffers.Get().(*[bufferSize]byte), buffers.Get().(*[bufferSize]byte)
	l.protocol = fuse.NewProtocolServer(fs, &fuse.MountOptions{
		MaxWrite:           maxTransfer,
		MaxBackground:      64,
		MaxStackDepth:      2, // passthrough to overlayfs
		EnableLocks:        fileLocks,
		DisableXAttrs:      true,
		DisableReadDirPlus: true,
		Logger:             log.New(io.Discard, "", 0),
		PanicHandler: func(cause any) fuse.Status {
			l.failure = fmt.Errorf("internal fault: %v", cause)
			return fuse.EIO
		},
	})
	defer buffers.Put(l.in)
	defer buffers.Put(l.out)
	// A deferred reply may need further requests answered, even after a failure.
	for l.failure == nil || l.deferred.Load() > 0 {
		request, err := l.next()
		if err != nil {
			for l.deferred.Load() > 0 {
				time.Sleep(time.Millisecond)
			}
			if errors.Is(err, unix.ENODEV) { // unmounted
				return l.failure
			}
			return err
		}
		if request != nil {
			l.answer(request)
		}
		l.resume()
		if len(l.blocked) > 0 && time.Since(l.lastRetry) >= lockRetry {
			blocked := l.blocked
			l.blocked, l.lastRetry = nil, time.Now()
			for _, request := range blocked {
				l.answer(request)
			}
		}
	}
	return l.failure
}

// next returns a request, or nil when it is time to look at blocked ones.
func (l *loop) next() ([]byte, error) {
	dev := int(l.dev)
	for start := time.Now(); ; {
		n, err := unix.Read(dev, l.in[:])
		if err == nil {
			return l.in[:n], nil
		}
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
		switch {
		case l.pause > 0:
			l.pause--
		case time.Since(start) < spinTime:
			continue
		default:
			l.pause = spinPause
		}
		timeout := -1
		if len(l.blocked)+len(l.held.requests) > 0 || l.failure != nil {
			timeout = int(lockRetry.Milliseconds())
		}
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(dev), Events: unix.POLLIN}}, timeout); ready == 0 {
			return nil, nil
		}
	}
}

func header(request []byte) *fuse.InHeader { return (*fuse.InHeader)(unsafe.Pointer(&request[0])) }

func (l *loop) answer(request []byte) {
	h := header(request)
	defer func() {
		if cause := recover(); cause != nil {
			l.failure = fmt.Errorf("internal fault: %v", cause)
		}
	}()
	switch {
	case l.failure != nil:
		l.dev.fail(h.Unique, fuse.EIO)
		return
	case h.Opcode == opInterrupt:
		l.interrupt((*fuse.InterruptIn)(unsafe.Pointer(h)).Unique)
		return
	case h.Opcode == opInit:
		// The kernel has dropped those pages since Linux 6.6, which added this capability.
		in := (*fuse.InitIn)(unsafe.Pointer(h))
		l.directWrites = in.Flags&fuse.CAP_INIT_EXT != 0 && in.Flags64()&fuse.CAP_DIRECT_IO_ALLOW_MMAP != 0
	case h.Opcode == opLookup && h.NodeId == fuse.FUSE_ROOT_ID && string(request[unsafe.Sizeof(*h):]) == reservedName:
		l.dev.fail(h.Unique, fuse.EINVAL)
		return
	}

	reply, code := l.dispatch(request)
	if !code.Ok() {
		l.dev.fail(h.Unique, code)
		return
	}
	if len(reply) == 0 {
		return
	}
	code = fuse.Status(-(*fuse.OutHeader)(unsafe.Pointer(&reply[0])).Status)
	switch {
	case code == fuse.Status(guard.Pending):
		l.hold(request)
	case h.Opcode == opSetLkWait && code == fuse.EAGAIN:
		l.blocked = append(l.blocked, bytes.Clone(request))
	case l.stale != nil:
		l.refresh(l.stale, bytes.Clone(reply))
		l.stale = nil
	default:
		l.dev.send(reply)
	}
}

func (l *loop) dispatch(request []byte) ([]byte, fuse.Status) {
	switch header(request).Opcode {
	case opRead, opWrite, opFsync, opFsyncDir, opFallocate, opSetLk, opSetLkWait:
		// These use no path, and some are slow.
	case opRename, opRename2:
		l.renames.Lock()
		defer l.renames.Unlock()
	default:
		l.renames.RLock()
		defer l.renames.RUnlock()
	}
	n, code := l.protocol.HandleRequest([][]byte{request}, [][]byte{l.out[:]})
	return l.out[:n], code
}

// interrupt ends a wait for a lock or an approver. Any other request has been answered by now.
func (l *loop) interrupt(unique uint64) {
	if withdraw(&l.blocked, unique) || withdraw(&l.held.requests, unique) {
		l.dev.fail(unique, fuse.EINTR)
	}
}

// refresh has the kernel drop a file's pages, and then replies. The kernel may
// first wait for the loop to read or write some of them.
func (l *loop) refresh(n *node, reply []byte) {
	l.deferred.Add(1)
	go func() {
		defer l.deferred.Add(-1)
		l.dev.dropPages(n.id)
		l.dev.send(reply)
	}()
}
