package inject

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"skilld/daemon/internal/redact"
)

// form is a spelling of a value, and the bytes that overwrite it. They are equally long, so
// Content-Length, ranges and the lengths within a binary format stay true.
type form struct{ text, cover []byte }

func newForm(text, cover string) form {
	if len(cover) != len(text) {
		cover = strings.Repeat("*", len(text))
	}
	return form{[]byte(text), []byte(cover)}
}

// echoes is all that is looked for in a response. It does not change.
type echoes struct {
	secrets []Secret
	forms   []form
	longest int
	// inWord has the bytes that an echo can consist of. Those of any usual key are
	// always in it, so it tells next to nothing of this one.
	inWord [256]bool
}

const keyBytes = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/=%\`

func echoesOf(secrets []Secret) *echoes {
	e := &echoes{secrets: secrets}
	for _, c := range []byte(keyBytes) {
		e.inWord[c] = true
	}
	var forms []form
	known := map[string]bool{"": true}
	add := func(text, cover string) {
		if !known[text] {
			known[text], forms = true, append(forms, newForm(text, cover))
		}
	}
	urlSafe := strings.NewReplacer("+", "-", "/", "_")
	for _, s := range secrets {
		add(s.Value, s.Placeholder)
		add(strings.ToLower(s.Value), "")
		add(strings.ToUpper(s.Value), "")
		for _, spelling := range redact.Spellings(s.Value) {
			add(spelling, "")
			add(urlSafe.Replace(spelling), "") // base64 has a second alphabet
		}
	}
	return e.with(forms)
}

// with returns a larger set, in which the new forms come first.
func (e *echoes) with(forms []form) *echoes {
	if len(forms) == 0 {
		return e
	}
	more := *e
	more.forms = slices.Concat(forms, e.forms)
	for _, f := range forms {
		more.longest = max(more.longest, len(f.text))
		for _, c := range f.text {
			more.inWord[c] = true
		}
	}
	return &more
}

// overwrite covers in out each echo in text that ends after its first seen bytes.
// Where two overlap, the cover of the earlier form shows.
func (e *echoes) overwrite(out, text []byte, seen int) {
	for _, f := range slices.Backward(e.forms) {
		for at := max(seen-len(f.text)+1, 0); ; at++ {
			i := bytes.Index(text[at:], f.text)
			if i < 0 {
				break
			}
			at += i
			copy(out[at:], f.cover)
		}
	}
}

// scrubHeader needs to keep no length, so a link that holds the value goes on working.
func (e *echoes) scrubHeader(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			for _, s := range e.secrets {
				value = strings.ReplaceAll(strings.ReplaceAll(value, s.Value, s.Placeholder), queryEscape(s.Value), s.Placeholder)
			}
			values[i] = e.scrub(value)
		}
		// Names have lost their letter case, also where Trailer lists them.
		if name == "Trailer" && slices.ContainsFunc(values, e.foundInLower) || e.foundInLower(name) {
			delete(header, name)
		}
	}
}

func (e *echoes) foundInLower(text string) bool {
	lower := strings.ToLower(text)
	return e.scrub(lower) != lower
}

func (e *echoes) scrub(text string) string {
	out := []byte(text)
	e.overwrite(out, []byte(text), 0)
	return string(out)
}

// scrubber overwrites the echoes in a stream. Its user decides how much to hold back.
type scrubber struct {
	*echoes
	// The stream's end, as it came and as it goes on. The first taken bytes have gone on.
	text, out []byte
	taken     int
}

func (s *scrubber) add(p []byte) {
	// What has gone on is kept for as long as it can be the start of an echo.
	if old := min(s.taken, len(s.text)-s.longest); old > 0 {
		s.text, s.out, s.taken = slices.Delete(s.text, 0, old), slices.Delete(s.out, 0, old), s.taken-old
	}
	seen := len(s.text)
	s.text, s.out = append(s.text, p...), append(s.out, p...)
	s.overwrite(s.out, s.text, seen)
}

func (s *scrubber) held() int { return len(s.out) - s.taken }

// take returns all that is held but its last keep bytes. The result is valid until the next add.
func (s *scrubber) take(keep int) []byte {
	from := s.taken
	s.taken = max(len(s.out)-keep, from)
	return s.out[from:s.taken]
}

// lastWord returns how many bytes at the end could be the start of some key. It is
// none after a line's end, so an event of a stream never waits for the next.
func (s *scrubber) lastWord() (n int) {
	for n < min(s.longest-1, len(s.text)) && s.inWord[s.text[len(s.text)-1-n]] {
		n++
	}
	return n
}

// started returns how many bytes at the end are the start of an echo. One or two are so too
// often by chance, and holding those for a peer that waits for them would stop the stream.
func (s *scrubber) started() int {
	for n := s.lastWord(); n > 2; n-- {
		if slices.ContainsFunc(s.forms, func(f form) bool { return len(f.text) > n && bytes.HasPrefix(f.text, s.text[len(s.text)-n:]) }) {
			return n
		}
	}
	return 0
}
