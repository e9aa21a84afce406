//go:build !linux

package workspace

import "golang.org/x/sys/unix"

// grantOwner gives a folder's owner full access, and follows no symlink.
func grantOwner(dir int, name string) error {
	return unix.Fchmodat(dir, name, 0o700, unix.AT_SYMLINK_NOFOLLOW)
}
