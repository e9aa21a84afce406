// Package redact keeps known secrets out of text and streams.
//
// A [Set] holds each secret in the spellings in which programs tend to print it,
// and replaces them with [Mark]. A secret can be split over writes, so a [Writer]
// delays the bytes that could be the start of one until it knows. This stops
// accidents; a script that encodes a secret on purpose gets it through.
package redact

import (
	"bytes"
	"cmp"
	"io"
	"slices"
)

// Mark stands in for a secret.
const Mark = "[redacted]"

// Set is the secrets to look for. The zero Set changes nothing.
type Set struct {
	forms [][]byte
	// awaited are those of the forms for which a Writer holds output back.
	awaited [][]byte
}

// With returns a larger set. A secret is also known as traces and error messages
// quote and escape it.
func (s Set) With(secret string) Set {
	spellings := Spellings(secret)
	return Set{forms: union(s.forms, spellings), awaited: union(s.awaited, spellings)}
}

// WithWhole is With for a secret that the writer of a stream does not know, and must not learn
// byte by byte from what is held back. A Writer finds it only within one write.
func (s Set) WithWhole(secret string) Set {
	return Set{forms: union(s.forms, Spellings(secret)), awaited: s.awaited}
}

func union(forms [][]byte, more []string) [][]byte {
	forms = slices.Clone(forms)
	for _, form := range more {
		if form != "" && !slices.ContainsFunc(forms, func(known []byte) bool { return string(known) == form }) {
			forms = append(forms, []byte(form))
		}
	}
	return forms
}

// Lower returns the set for text that was put in lower case, such as a host name.
func (s Set) Lower() (lower Set) {
	for _, form := range s.forms {
		lower.forms = append(lower.forms, bytes.ToLower(form))
	}
	return lower
}

// String replaces the secrets in a whole text.
func (s Set) String(text string) string {
	if len(s.forms) == 0 {
		return text
	}
	out, _ := s.replace([]byte(text), 0, len(text))
	return string(out)
}

// replace returns what stands for data up to cut, given that its first hidden
// bytes are behind a mark already. It also tells how many after cut now are.
// Secrets that overlap share one mark, so that no part of either shows.
func (s Set) replace(data []byte, hidden, cut int) (out []byte, stillHidden int) {
	type span struct{ start, end int }
	var spans []span
	for _, form := range s.forms {
		for at := 0; ; at++ {
			i := bytes.Index(data[at:], form)
			if at += i; i < 0 || at >= cut {
				break
			}
			spans = append(spans, span{at, at + len(form)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	done := hidden
	for _, found := range spans {
		if found.start >= done {
			out = append(append(out, data[done:found.start]...), Mark...)
		}
		done = max(done, found.end)
	}
	if done < cut {
		out = append(out, data[done:cut]...)
	}
	return out, max(done-cut, 0)
}

// undecided returns where the longest end of data starts that may grow into a secret.
func (s Set) undecided(data []byte) int {
	cut := len(data)
	for _, form := range s.awaited {
		for at := max(len(data)-len(form)+1, 0); at < cut; at++ {
			if data[at] == form[0] && bytes.HasPrefix(form, data[at:]) {
				cut = at
			}
		}
	}
	return cut
}

// Writer replaces secrets in a stream. It holds back only what may be the start of one.
type Writer struct {
	set    Set
	to     io.Writer
	held   []byte
	hidden int
}

// Writer returns a writer that must be flushed at the stream's end.
func (s Set) Writer(to io.Writer) *Writer { return &Writer{set: s, to: to} }

func (w *Writer) Write(p []byte) (int, error) {
	if len(w.set.forms) == 0 {
		return w.to.Write(p)
	}
	w.held = append(w.held, p...)
	if err := w.release(w.set.undecided(w.held)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush writes what was held back.
func (w *Writer) Flush() error { return w.release(len(w.held)) }

func (w *Writer) release(cut int) (err error) {
	var out []byte
	out, w.hidden = w.set.replace(w.held, w.hidden, cut)
	w.held = append(w.held[:0], w.held[cut:]...)
	if len(out) > 0 {
		_, err = w.to.Write(out)
	}
	return err
}
