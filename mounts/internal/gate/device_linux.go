package gate

import (
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// device is an open /dev/fuse.
type device int

// From linux/fuse.h.
const (
	ioctlBackingOpen  = 0x4010e501
	ioctlBackingClose = 0x4004e502
)

// send fails only when the request or the whole mount is gone.
func (d device) send(message []byte) { _, _ = unix.Write(int(d), message) }

func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

func (d device) fail(unique uint64, code fuse.Status) {
	h := fuse.OutHeader{Status: -int32(code), Unique: unique}
	h.Length = uint32(unsafe.Sizeof(h))
	d.send(bytesOf(&h))
}

// dropAttributes has the kernel ask for a node's attributes again. It never blocks.
func (d device) dropAttributes(node uint64) { d.invalidate(node, -1) }

// dropPages does the same for its content too. The loop must not call it.
func (d device) dropPages(node uint64) { d.invalidate(node, 0) }

func (d device) invalidate(node uint64, offset int64) {
	var message struct {
		fuse.OutHeader
		fuse.NotifyInvalInodeOut
	}
	message.OutHeader = fuse.OutHeader{Length: uint32(unsafe.Sizeof(message)), Status: -fuse.NOTIFY_INVAL_INODE}
	message.NotifyInvalInodeOut = fuse.NotifyInvalInodeOut{Ino: node, Off: offset}
	d.send(bytesOf(&message))
}

// openBacking lets the kernel read and write a host file by itself, in the mode
// of each open that the gate allows. It returns 0 where that cannot be done: it
// takes root and Linux 6.9.
func (d device) openBacking(fd int) int32 {
	backing := fuse.BackingMap{Fd: int32(fd)}
	id, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d), ioctlBackingOpen, uintptr(unsafe.Pointer(&backing)))
	if errno != 0 {
		return 0
	}
	return int32(id)
}

func (d device) closeBacking(id int32) {
	_ = unix.IoctlSetPointerInt(int(d), ioctlBackingClose, int(id))
}
