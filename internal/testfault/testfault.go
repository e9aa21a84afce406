// Package testfault gives tests real failures of the host: a process with no
// descriptors left, and a disk that is small enough to fill.
package testfault

import (
	"testing"

	"golang.org/x/sys/unix"
)

// Descriptors lets the process open only so many more files, until restore is
// called. It affects the whole process, so the test must not be parallel.
func Descriptors(t testing.TB, spare int) (restore func()) {
	t.Helper()
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	// The limit is on a descriptor's number, and those in use may have gaps.
	low := unix.Rlimit{Max: limit.Max}
	for ; spare > 0; low.Cur++ {
		if _, err := unix.FcntlInt(uintptr(low.Cur), unix.F_GETFD, 0); err != nil {
			spare--
		}
	}
	set := func(limit unix.Rlimit) {
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
			t.Fatal(err)
		}
	}
	set(low)
	return func() { set(limit) }
}

// UntilEnough calls try with no descriptors to spare, then one, two and so on,
// until it succeeds, so that it meets EMFILE ever later. After each call, check
// runs with the limit lifted. The first call must fail.
func UntilEnough(t testing.TB, try func() error, check func()) {
	t.Helper()
	for spare := 0; ; spare++ {
		restore := Descriptors(t, spare)
		err := try()
		restore()
		check()
		switch {
		case err == nil && spare == 0:
			t.Fatal("it reported no error, though it could open nothing")
		case err == nil:
			return
		case spare == 64:
			t.Fatal(err)
		}
	}
}
