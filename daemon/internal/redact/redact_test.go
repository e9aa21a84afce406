package redact

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func setOf(secrets ...string) (s Set) {
	for _, secret := range secrets {
		s = s.With(secret)
	}
	return s
}

func TestString(t *testing.T) {
	set := setOf("abcd", "cdef", "p/w+\"x", "two\nlines", "k/ä&!@")
	for text, want := range map[string]string{
		"1 abcd 2":                            "1 [redacted] 2",
		"abcdef":                              "[redacted]",
		"abcdabcd":                            "[redacted][redacted]",
		"abc":                                 "abc",
		"k/%C3%A4%26%21%40 k%2F%C3%A4%26!%40": "[redacted] [redacted]",
		`k/\u00e4&!@`:                         "[redacted]",
		"?key=p%2Fw%2B%22x&":                  "?key=[redacted]&",
		`"two\nlines"`:                        `"[redacted]"`,
	} {
		if got := set.String(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestOnlyAPossibleStartIsHeldBack(t *testing.T) {
	var out strings.Builder
	w := setOf("secret").Writer(&out)
	for _, step := range [][2]string{{"name? ", "name? "}, {"a sec", "a "}, {"ond", "second"}, {"se", ""}, {"cret", Mark}} {
		out.Reset()
		if _, err := w.Write([]byte(step[0])); err != nil || out.String() != step[1] {
			t.Errorf("writing %q let %q out (%v), want %q", step[0], out.String(), err, step[1])
		}
	}
}

func TestHowAStreamIsSplitMakesNoDifference(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(least, most int) string {
		letters := make([]byte, least+random.IntN(most-least+1))
		for i := range letters {
			letters[i] = "xyz"[random.IntN(3)]
		}
		return string(letters)
	}
	for range 3000 {
		a, b, text := word(1, 6), word(2, 6), word(0, 60)
		set := setOf(a, b)
		var out strings.Builder
		w := set.Writer(&out)
		for rest := text; rest != ""; {
			n := 1 + random.IntN(min(len(rest), 7))
			_, _ = w.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		_ = w.Flush()
		if got := out.String(); got != set.String(text) || strings.Contains(got, a) || strings.Contains(got, b) {
			t.Fatalf("with %q and %q, %q became %q; whole, it is %q", a, b, text, got, set.String(text))
		}
	}
}
