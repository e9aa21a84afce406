package run

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCaptureKeepsHeadAndTailWithinTheLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var all strings.Builder
		for range random.IntN(300) {
			all.WriteRune([]rune("aé€😀")[random.IntN(4)])
		}
		c := &Capture{limit: 1 + random.IntN(400)}
		for rest := all.String(); rest != ""; {
			n, _ := c.Write([]byte(rest[:1+random.IntN(len(rest))]))
			rest = rest[n:]
		}
		got := string(c.Bytes())
		if len(got) > c.limit || !utf8.ValidString(got) || c.truncated() == (got == all.String()) {
			t.Fatalf("limit %d: %q became %q", c.limit, all.String(), got)
		}
		if head, rest, cut := strings.Cut(got, "\n[..."); cut {
			_, tail, _ := strings.Cut(rest, "...]\n")
			if !strings.HasPrefix(all.String(), head) || !strings.HasSuffix(all.String(), tail) || len(got) < c.limit-6 {
				t.Fatalf("limit %d: %q became %q", c.limit, all.String(), got)
			}
		}
	}
}
