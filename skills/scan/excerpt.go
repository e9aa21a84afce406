package scan

import (
	"strings"
	"unicode"

	"skilld/internal/text"
)

const (
	maxExcerpt = 120 // characters
	keyShown   = 4
)

var (
	keyShape = lazy(keyFormats)
	// Whatever has the place of a secret, or could be one, is masked in excerpts.
	secretPlace = lazy(`(?i)((?:bearer|basic) |://[^/:@ ]*:|(?:-u|--user) ?["']?[^: ]*:|(?:key|token|secret|passw(?:or)?d)["']? ?[=:] ?["']?)[^ "'&@]+`)
	longWord    = lazy(`[\w+=-]{16,}`)
)

// excerpt makes matched text fit to print.
func excerpt(s string) string {
	s = secretPlace().ReplaceAllString(maskKeys(s), "${1}***")
	s = longWord().ReplaceAllStringFunc(s, func(word string) string {
		if strings.ContainsFunc(word, unicode.IsDigit) || len(word) >= 32 {
			return mask(word)
		}
		return word
	})
	if chars := []rune(s); len(chars) > maxExcerpt {
		s = string(chars[:maxExcerpt]) + "…"
	}
	return visible(s)
}

func maskKeys(s string) string { return keyShape().ReplaceAllStringFunc(s, mask) }

func mask(key string) string { return key[:keyShown] + "***" }

// visible escapes the characters that do not show.
func visible(s string) string { return text.Escape(s, invisible) }
