package daemon

import "golang.org/x/sys/unix"

func hostMemory() int64 {
	bytes, _ := unix.SysctlUint64("hw.memsize")
	return int64(bytes)
}
