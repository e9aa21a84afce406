package paths

import (
	"syscall"
	"testing"
)

func TestFault(t *testing.T) {
	for errno, want := range map[syscall.Errno]bool{
		syscall.ENOENT: false, syscall.ENOTDIR: false, syscall.ELOOP: false, syscall.ENAMETOOLONG: false, syscall.EACCES: false,
		syscall.EIO: true, syscall.EMFILE: true, syscall.ENOMEM: true, syscall.ESTALE: true,
	} {
		r := Resolve("/a", func(string) (Node, error) { return Node{}, errno })
		if got := r.Fault() != nil; got != want {
			t.Errorf("%v: a fault is %t; want %t", errno, got, want)
		}
	}
}
