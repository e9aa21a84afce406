package lease

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/testfault"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// try returns the outcome of Try, and keeps no lease.
func try(path string, mode Mode) error {
	l, err := Try(path, mode)
	l.Release()
	return err
}

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestModes(t *testing.T) {
	dir := t.TempDir()
	shared := must(Try(dir, Shared))
	want(t, try(dir, Shared), nil)
	want(t, try(dir, Exclusive), ErrHeld)
	_, err := WaitFor(time.Millisecond, dir, Exclusive)
	want(t, err, ErrHeld)
	want(t, err, context.DeadlineExceeded)
	time.AfterFunc(time.Millisecond, shared.Release)
	defer must(Wait(t.Context(), dir, Exclusive)).Release()
	shared.Release() // must not touch the descriptor's next owner
	want(t, try(dir, Shared), ErrHeld)

	link, fifo, deep := filepath.Join(dir, "link"), filepath.Join(dir, "fifo"), filepath.Join(dir, "a", "b")
	check(errors.Join(os.Symlink(deep, link), unix.Mkfifo(fifo, 0o600)))
	want(t, try(deep, Shared), fs.ErrNotExist)
	want(t, try(deep, Shared|Create), nil)
	want(t, try(link, Shared), nil)
	want(t, try(link, Shared|NoFollow), unix.ENOTDIR)
	want(t, try(fifo, Shared), unix.ENOTDIR)
	want(t, try(fifo, Shared|File|Create), fs.ErrExist)
}

// The first release takes plain flocks on the same folders.
func TestPlainFlocksConflict(t *testing.T) {
	dir := t.TempDir()
	plain := must(os.Open(dir))
	defer plain.Close()
	check(unix.Flock(int(plain.Fd()), unix.LOCK_SH))
	want(t, try(dir, Exclusive), ErrHeld)
	must(Try(dir, Shared)) // never released, and the collector must leave it
	runtime.GC()
	runtime.GC()
	want(t, unix.Flock(int(plain.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

func TestReplacedFolderIsMissing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a")
	l := must(Open(dir, Create))
	defer l.Release()
	check(errors.Join(os.Rename(dir, dir+".old"), os.Mkdir(dir, 0o700)))
	want(t, l.lock(dir, Shared), fs.ErrNotExist)
}

func TestPins(t *testing.T) {
	dir := t.TempDir()
	reader, writer := must(Open(dir, Shared)), must(Try(dir, Exclusive))
	defer writer.Release()
	check(reader.Pin(7))
	if !must(writer.Pinned(7)) || must(writer.Pinned(8)) {
		t.Error("the wrong key is pinned")
	}
	defer unix.Close(must(unix.Dup(reader.Fd()))) // as a forked child has
	reader.Release()
	if must(writer.Pinned(7)) {
		t.Error("the pin outlived its lease")
	}
}

// Two folders that share one file are what two clients of NFS are to each other.
func TestJoinAdmitsOneHostAtATime(t *testing.T) {
	here, there := filepath.Join(t.TempDir(), "f"), filepath.Join(t.TempDir(), "f")
	check(errors.Join(os.WriteFile(here, nil, 0o600), os.Link(here, there)))
	var releases []func()
	for range 20 {
		releases = append(releases, must(Join(here)))
	}
	for _, release := range releases[1:] {
		release()
	}
	_, err := Join(there)
	want(t, err, ErrOtherHost)
	releases[0]()
	must(Join(there))()
}

func TestJoinAdmitsOneOfTwoHostsThatRace(t *testing.T) {
	here, there := filepath.Join(t.TempDir(), "f"), filepath.Join(t.TempDir(), "f")
	check(errors.Join(os.WriteFile(here, nil, 0o600), os.Link(here, there)))
	var users [2]atomic.Int32
	var admitted atomic.Int32
	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			for range 300 {
				release, err := tryJoin([]string{here, there}[i%2])
				if err != nil {
					want(t, err, ErrOtherHost)
					continue
				}
				admitted.Add(1)
				users[i%2].Add(1)
				if runtime.Gosched(); users[1-i%2].Load() > 0 {
					t.Error("both hosts were admitted")
				}
				users[i%2].Add(-1)
				release()
			}
		})
	}
	if group.Wait(); admitted.Load() == 0 {
		t.Error("nobody was admitted")
	}
}

func TestJoinAdmitsNeighborsThatComeAndGo(t *testing.T) {
	file := filepath.Join(t.TempDir(), "f")
	check(os.WriteFile(file, nil, 0o600))
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 200 {
				must(Join(file))()
			}
		})
	}
	group.Wait()
	last := must(Open(file, File))
	defer last.Release()
	if must(last.Pinned(userKey)) {
		t.Error("a pin is left")
	}
}

func TestNoDescriptorsIsNotHeld(t *testing.T) {
	dir := t.TempDir()
	restore := testfault.Descriptors(t, 0)
	_, err := WaitFor(time.Minute, dir, Exclusive|Create)
	restore()
	if want(t, err, unix.EMFILE); Unavailable(err) {
		t.Error("a sweep would pass over the error")
	}
}
