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
		got, err := Decode([]byte(data))
		if err != nil || string(got) != "aé\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestDecodeTakesLatin1OfAnyLength(t *testing.T) {
	for size := 8180; size < 8200; size++ {
		got, err := Decode([]byte(strings.Repeat("\xe9", size)))
		if err != nil || string(got) != strings.Repeat("\ufffd", size) {
			t.Errorf("%d bytes gave %d, %v", size, len(got), err)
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
