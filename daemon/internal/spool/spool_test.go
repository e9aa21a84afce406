package spool

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"
)

// leaveInPool takes all but some chunks of the pool, for the time of a test.
func leaveInPool(t *testing.T, chunks int64) {
	if !pool.TryAcquire(poolChunks - chunks) {
		t.Fatal("a buffer has kept its chunks")
	}
	t.Cleanup(func() { pool.Release(poolChunks - chunks) })
}

func TestCaptureKeepsHeadAndTailWithinTheLimit(t *testing.T) {
	leaveInPool(t, 2)
	dir := Dir{Path: t.TempDir(), Used: new(atomic.Int64)}
	random := rand.New(rand.NewPCG(1, 2))
	spilled := false
	for i := range 2000 {
		scale := 1
		if i%20 == 0 {
			scale = 200
		}
		var all strings.Builder
		for range random.IntN(300 * scale) {
			all.WriteRune([]rune("aé€😀")[random.IntN(4)])
		}
		c := NewCapture(dir)
		c.Limit = 1 + random.Int64N(400*int64(scale))
		for rest := all.String(); rest != ""; {
			n, _ := c.Write([]byte(rest[:1+random.IntN(len(rest))]))
			rest = rest[n:]
		}
		got := string(c.Bytes())
		if int64(len(got)) > c.Limit || !All(c.Reader(), utf8.Valid) || c.Truncated() == (got == all.String()) || c.Err() != nil {
			t.Fatalf("limit %d: %q became %q, %v", c.Limit, all.String(), got, c.Err())
		}
		if head, rest, cut := strings.Cut(got, "\n[..."); cut {
			_, tail, _ := strings.Cut(rest, "...]\n")
			if !strings.HasPrefix(all.String(), head) || !strings.HasSuffix(all.String(), tail) || int64(len(got)) < c.Limit-6 {
				t.Fatalf("limit %d: %q became %q", c.Limit, all.String(), got)
			}
		}
		spilled = spilled || dir.Used.Load() > 0
		c.Close()
	}
	if files, _ := os.ReadDir(dir.Path); !spilled || dir.Used.Load() != 0 || len(files) > 0 {
		t.Errorf("spilled: %v; %d bytes and %d files are left", spilled, dir.Used.Load(), len(files))
	}
}

func TestLostBytesAreAnError(t *testing.T) {
	leaveInPool(t, 0)
	c := NewCapture(Dir{Path: t.TempDir() + "/absent"})
	defer c.Close()
	c.Limit = 1 << 20
	if n, err := c.Write(bytes.Repeat([]byte("x"), 2*Small)); n != 2*Small || err != nil {
		t.Errorf("the script's write gave %d, %v", n, err)
	}
	if err := c.Err(); err == nil || strings.Contains(err.Error(), "absent") {
		t.Errorf("got %v, want an error without the path", err)
	}
}
