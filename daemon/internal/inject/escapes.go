package inject

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// maxDecodings is how many times over a text with a placeholder may be percent-encoded.
const maxDecodings = 8

var (
	// openEscape matches the end of a text where a decoder may take in more: in a URL, a string
	// literal or markup. Some take a sign or a space for a digit, and some any number of digits.
	openEscape = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?is)(?:%.?|%u.{0,4}|\\[xuoc]?\{?[0-9a-f]*|&#x?[0-9a-f]*)$`)
	})
	percentEscape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%[0-9a-fA-F]{2}`) })
)

// followsEscape reports whether a server that decodes the text could take the first bytes of
// the value for the end of an escape. It would then echo the rest, which no search finds.
func followsEscape(text, placeholder string) bool {
	for range maxDecodings {
		parts := strings.Split(text, placeholder)
		if slices.ContainsFunc(parts[:len(parts)-1], endsOpen) {
			return true
		}
		// url.PathUnescape alone would give up at a stray %, which servers pass over.
		decoded := percentEscape().ReplaceAllStringFunc(text, func(escape string) string {
			c, _ := url.PathUnescape(escape)
			return c
		})
		if decoded == text {
			return false
		}
		text = decoded
	}
	return true
}

func endsOpen(text string) bool {
	last, size := utf8.DecodeLastRuneInString(text)
	return last == utf8.RuneError && size == 1 || openEscape().MatchString(text)
}
