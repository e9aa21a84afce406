package images

import (
	"os"

	"golang.org/x/sys/unix"
)

// flush writes out dir's file system, which is far quicker than syncing each of
// an image's files.
func flush(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
