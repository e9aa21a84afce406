package diskusage

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// testCache watches every folder with more entries than given.
func testCache(t *testing.T, watchAbove int) *cache {
	c := newCache()
	c.watchAbove, c.watchFirstAbove = watchAbove, watchAbove
	c.stepEntries = 4
	t.Cleanup(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, x := range c.indexes {
			c.evict(x)
		}
	})
	return c
}

// plainWalk returns the size of each file and folder, the root too.
func plainWalk(root string) map[fileID]int64 {
	sizes := map[fileID]int64{}
	check(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		check(err)
		sizes[must(stat(unix.AT_FDCWD, path)).id] = max(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512, 4096)
		return nil
	}))
	return sizes
}

func growth(before, after map[fileID]int64) (added int64) {
	for id, size := range after {
		added += max(size-before[id], 0)
	}
	return added
}

// mutator changes a tree at random. It has few names, so that they collide, and
// many of its steps fail.
type mutator struct {
	*rand.Rand
	root, outside string
	open          []*os.File
	links         bool
}

func (m *mutator) path() string {
	path := m.root
	for range 1 + m.IntN(3) {
		path = filepath.Join(path, string(rune('a'+m.IntN(3))))
	}
	return path
}

// step reports whether it gave a file another name. A name that is made, written
// and removed between two looks is found only by a walk.
func (m *mutator) step() (linked bool) {
	path := m.path()
	switch m.IntN(13) {
	case 0, 1, 2:
		_ = os.MkdirAll(path, 0o700)
	case 3, 4:
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NOFOLLOW, 0o600); err == nil {
			must(f.Write(make([]byte, m.IntN(9000))))
			m.open = append(m.open, f)
		}
	case 5:
		_ = os.Truncate(path, m.Int64N(1<<30))
	case 6:
		_ = unix.Rename(path, m.path())
	case 7:
		_ = os.RemoveAll(path)
	case 8:
		return m.links && os.Link(path, m.path()) == nil
	case 9:
		_ = os.Symlink("nowhere", path)
	case 10: // out of the tree, and perhaps back
		if !m.links {
			away := filepath.Join(m.outside, fmt.Sprint(m.Uint64()))
			_ = unix.Rename(path, away)
			_ = os.WriteFile(filepath.Join(away, "c"), make([]byte, m.IntN(9000)), 0o600)
			_ = unix.Rename(away, m.path())
		}
	case 11: // through a descriptor, wherever its file is by now
		if len(m.open) > 0 && !m.links {
			check(m.open[m.IntN(len(m.open))].Truncate(m.Int64N(1 << 30)))
		}
	case 12:
		m.closeAll()
	}
	return false
}

func (m *mutator) closeAll() {
	for _, f := range m.open {
		check(f.Close())
	}
	m.open = nil
}

func newMutator(t *testing.T, root string, seed uint64) *mutator {
	m := &mutator{Rand: rand.New(rand.NewPCG(seed, 0)), root: root, outside: t.TempDir(), links: seed%2 == 0}
	t.Cleanup(m.closeAll)
	return m
}

func wantLikeWalk(t *testing.T, c *cache, m *Meter, root string, before map[fileID]int64) {
	t.Helper()
	added := must(m.added(t.Context(), exact)).used
	after := plainWalk(root)
	size, wantSize := must(c.size(t.Context(), []string{root})), growth(nil, after)-4096
	if want := growth(before, after); added != want || size != wantSize {
		t.Fatalf("the index has %d added and %d in all; a walk finds %d and %d", added, size, want, wantSize)
	}
	if largest := slices.Max(slices.Collect(maps.Values(after))); m.mounts[0].index.ledger.largest() != largest {
		t.Fatalf("the index misses that the largest file has %d bytes", largest)
	}
}

func TestIndexAgreesWithAWalk(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			root, watched := t.TempDir(), seed < 10 && runtime.GOOS == "linux"
			c := testCache(t, map[bool]int{true: 1, false: 1 << 20}[watched])
			mutator := newMutator(t, root, seed)
			check(os.MkdirAll(root+"/kept/kept", 0o700))
			looks, walks := 0, 0
			for range 6 { // runs
				m := must(c.start(t.Context(), []string{root}, 1))
				before := plainWalk(root)
				for range 15 {
					for n := mutator.IntN(12); n >= 0 && !mutator.step(); n-- { //nolint:revive // the condition does the work
					}
					walked := m.mounts[0].index.walked
					wantLikeWalk(t, c, m, root, before)
					if looks++; m.mounts[0].index.walked != walked {
						walks++
					}
				}
				m.Close()
				mutator.step() // between runs
			}
			if watched && walks > looks/3 {
				t.Errorf("%d of %d looks were walks", walks, looks)
			}
		})
	}
}

// Long folders, and many of them, are read by several workers.
func TestLargeTreeAgreesWithAWalk(t *testing.T) {
	root := t.TempDir()
	for i := range 3000 {
		path := fmt.Sprint(root, "/", i%2*(i%100), "/", i)
		check(os.MkdirAll(filepath.Dir(path), 0o700))
		check(os.WriteFile(path, nil, 0o600))
	}
	for i, watchAbove := range []int{1, 1000, 1 << 20} {
		c := testCache(t, watchAbove)
		m, before := must(c.start(t.Context(), []string{root}, 1)), plainWalk(root)
		wantLikeWalk(t, c, m, root, before)
		check(os.Rename(root+"/0", root+"/1/moved"))
		check(os.RemoveAll(fmt.Sprint(root, "/", 3+2*i)))
		check(os.Truncate(fmt.Sprint(root, "/1/moved/", 2*i), 1<<20))
		wantLikeWalk(t, c, m, root, before)
		check(os.Rename(root+"/1/moved", root+"/0"))
		m.Close()
	}
}

// Folders move while the index reads them. Once all is still, it must be right.
func TestIndexSettlesAfterRaces(t *testing.T) {
	for seed := uint64(1); seed < 8; seed += 2 {
		root, c := t.TempDir(), testCache(t, 1)
		check(os.MkdirAll(root+"/kept/kept", 0o700))
		m, before := must(c.start(t.Context(), []string{root}, 1)), plainWalk(root)
		mutator, done := newMutator(t, root, seed), make(chan struct{})
		var looking sync.WaitGroup
		for range 2 {
			looking.Go(func() {
				for {
					select {
					case <-done:
						return
					default:
						must(c.size(t.Context(), []string{root}))
					}
				}
			})
		}
		for range 600 {
			mutator.step()
			mutator.closeAll()
		}
		close(done)
		looking.Wait()
		wantLikeWalk(t, c, m, root, before)
		m.Close()
	}
}
