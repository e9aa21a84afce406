package redact

import (
	"strings"
	"testing"
)

// FuzzWriter checks that no secret shows, wherever the stream is cut.
func FuzzWriter(f *testing.F) {
	f.Add("key=abab", "abab", "bab", uint8(0))
	f.Add("a%2Fb a/b a/", "a/b", "", uint8(2))
	f.Add(`"x\"y"`, `x"y`, " y\n", uint8(200))
	f.Fuzz(func(t *testing.T, text, first, second string, size uint8) {
		if strings.Contains(text, "[") { // it could start a mark of its own
			return
		}
		text = text + first + text + second
		set := Set{}.With(first).With(second)
		whole := set.String(text)
		for shown := range strings.SplitSeq(whole, Mark) {
			for _, secret := range []string{first, second} {
				if secret != "" && strings.Contains(shown, secret) {
					t.Errorf("%q shows in %q", secret, whole)
				}
			}
		}
		var streamed strings.Builder
		w := set.Writer(&streamed)
		for rest := text; rest != ""; {
			n, err := w.Write([]byte(rest[:min(len(rest), int(size)+1)]))
			if err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		if err := w.Flush(); err != nil || streamed.String() != whole {
			t.Errorf("streamed: %q, %v; whole: %q", streamed.String(), err, whole)
		}
	})
}
