package text

import (
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	for name, data := range map[string]string{
		"plain":    "aé\n",
		"UTF-8":    "\xef\xbb\xbfaé\n",
		"UTF-16LE": "\xff\xfea\x00\xe9\x00\n\x00",
		"UTF-16BE": "\xfe\xff\x00a\x00\xe9\x00\n",
	} {
		if got := Decode([]byte(data)); string(got) != "aé\n" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestDecodeReplacesWhatIsNotValid(t *testing.T) {
	for data, want := range map[string]string{
		"a\xffb":                     "a\ufffdb",
		"\xef\xbb\xbfa\xc3":          "a\ufffd",
		"\xff\xfea\x00b":             "a\ufffd",
		"\xfe\xff\xd8\x00\x00a\x00b": "\ufffdab",
	} {
		if got := Decode([]byte(data)); string(got) != want {
			t.Errorf("%q: got %q, want %q", data, got, want)
		}
	}
}

func TestDecodeTakesLatin1OfAnyLength(t *testing.T) {
	for size := 8180; size < 8200; size++ {
		got := Decode([]byte(strings.Repeat("\xe9", size)))
		if string(got) != strings.Repeat("\ufffd", size) {
			t.Errorf("%d bytes gave %d", size, len(got))
		}
	}
}

func TestTailSplitsNoCharacter(t *testing.T) {
	for size, want := range []string{"", "b", "b", "b", "€b", "a€b", "a€b"} {
		if got := Tail([]byte("a€b"), size); string(got) != want {
			t.Errorf("%d bytes: got %q, want %q", size, got, want)
		}
	}
}
