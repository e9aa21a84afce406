package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxQuoted is the longest secret that gets every spelling, each of which takes memory.
	maxQuoted = 4096
	// minBase64 keeps a short secret's base64 from matching by chance.
	minBase64 = 8
)

// Spellings returns the ways in which programs print a secret, without the quotes
// around it, since it may be part of a longer text. Most are alike for most secrets.
func Spellings(secret string) []string {
	inJSON := jsonSpellings(secret)
	forms := slices.Concat([]string{secret, strings.TrimSpace(secret)}, urlSpellings(secret), inJSON)
	if len(secret) > maxQuoted {
		return forms
	}
	forms = append(forms, base64Spellings(secret)...)
	if !strings.ContainsFunc(secret, mayBeEscaped) {
		return forms
	}
	return slices.Concat(forms, shellSpellings(secret), literalSpellings(secret), markupSpellings(secret),
		// A request's body is JSON, which a trace or an error then quotes again.
		singleQuoted(inJSON[0]), []string{backslashed(inJSON[0], `\`), backslashed(inJSON[0], `\'`), backslashed(inJSON[0], `\"`)})
}

func mayBeEscaped(r rune) bool {
	return r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
}

// urlSpellings are those of Go, Python, encodeURIComponent and URLSearchParams.
func urlSpellings(secret string) []string {
	query := url.QueryEscape(secret)
	percent := strings.ReplaceAll(query, "+", "%20")
	return []string{
		query, percent, url.PathEscape(secret), strings.ReplaceAll(percent, "%2F", "/"),
		strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(percent),
		strings.NewReplacer("%2A", "*", "~", "%7E").Replace(query),
	}
}

// jsonSpellings are those of JavaScript, Python, PHP and Go.
func jsonSpellings(secret string) []string {
	var plain, ascii strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(secret)
	quoted := plain.String()[1 : plain.Len()-2]
	for _, unit := range utf16.Encode([]rune(quoted)) {
		if unit < utf8.RuneSelf {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	html, _ := json.Marshal(secret)
	return []string{quoted, ascii.String(), backslashed(ascii.String(), "/"), string(html[1 : len(html)-1])}
}

// base64Spellings cover Basic authentication, where the user's name shifts the secret
// within the groups of three bytes. Each leaves out the characters that it shares
// with its neighbours.
func base64Spellings(secret string) (forms []string) {
	for shift := range 3 {
		whole := base64.StdEncoding.EncodeToString([]byte("::"[:shift] + secret))
		if first, end := (8*shift+5)/6, 8*(shift+len(secret))/6; end-first >= minBase64 {
			forms = append(forms, whole[first:end])
		}
	}
	return forms
}

// shellSpellings are those of set -x, set, export -p, declare -p and printf %q.
func shellSpellings(secret string) []string {
	// %q also escapes # at the start of a word, and ~ where it would be expanded.
	word := backslashed(secret, " !\"$&'()*,;<>?[\\]^`{|}")
	ansi := literal{quoted: `\'`, named: "\aa\bb\x1bE\ff\nn\rr\tt\vv", number: `\%03o`}
	ansiBytes := ansi
	ansiBytes.bytes = true
	return append(singleQuoted(secret), backslashed(secret, "\\\"$`"), ansi.spell(secret), ansiBytes.spell(secret),
		word, strings.NewReplacer("=~", `=\~`, ":~", `:\~`).Replace(word))
}

var quoteRuns = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`'+`) })

// singleQuoted gives text between single quotes as bash, Python's shlex and dash do.
func singleQuoted(text string) []string {
	forms := []string{
		strings.ReplaceAll(text, "'", `'\''`), strings.ReplaceAll(text, "'", `'"'"'`), quoteRuns().ReplaceAllString(text, `'"$0"'`),
	}
	for i, form := range forms {
		// Some leave out an empty pair of quotes at either end.
		forms[i] = strings.TrimSuffix(strings.TrimPrefix(form, "'"), "'")
	}
	return forms
}

// literalSpellings are those of Python's repr, Node's inspect and Go's %q. The
// first two escape a single quote or not by what else is in the text.
func literalSpellings(secret string) []string {
	goQuoted := strconv.Quote(secret)
	forms := []string{goQuoted[1 : len(goQuoted)-1]}
	for _, quoted := range []string{`\`, `\'`} {
		python := literal{quoted: quoted, named: "\nn\rr\tt", number: `\x%02x`}
		pythonBytes := python
		pythonBytes.bytes = true
		node := literal{quoted: quoted, named: "\bb\ff\nn\rr\tt", number: `\x%02X`}
		forms = append(forms, python.spell(secret), pythonBytes.spell(secret), node.spell(secret))
	}
	// Node breaks a long text after each line, and indents by its depth.
	lines := strings.SplitAfter(strings.TrimSuffix(secret, "\n"), "\n")
	for i, line := range lines {
		lines[i] = backslashed(line, `\`)
	}
	for _, indent := range []string{"  ", "    ", "      "} {
		forms = append(forms, strings.NewReplacer("\r", `\r`, "\t", `\t`, "\n", `\n' +`+"\n"+indent+"'").Replace(strings.Join(lines, "")))
	}
	return forms
}

// markupSpellings are those of HTML and XML, and the doubled quotes of SQL, YAML and CSV.
func markupSpellings(secret string) []string {
	forms := []string{strings.ReplaceAll(secret, "'", "''"), strings.ReplaceAll(secret, `"`, `""`)}
	text := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(secret)
	for _, quotes := range [][2]string{
		{"'", `"`}, {"'", "&quot;"}, {"&#x27;", "&quot;"}, {"&#39;", "&quot;"}, {"&#039;", "&quot;"}, {"&apos;", "&quot;"}, {"&#39;", "&#34;"},
	} {
		forms = append(forms, strings.NewReplacer("'", quotes[0], `"`, quotes[1]).Replace(text))
	}
	return forms
}

// backslashed puts a backslash before each of some ASCII characters.
func backslashed(text, characters string) string {
	var out strings.Builder
	for i := range len(text) {
		if strings.IndexByte(characters, text[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

// literal describes a language's string literals.
type literal struct {
	quoted string // the characters that get a backslash
	named  string // pairs of a control character and its letter
	number string // the format of any other control character
	bytes  bool   // bytes beyond ASCII are numbers too
}

func (l literal) spell(text string) string {
	var out strings.Builder
	for _, c := range []byte(backslashed(text, l.quoted)) {
		switch at := strings.IndexByte(l.named, c); {
		case c < ' ' && at >= 0:
			out.WriteString(`\` + l.named[at+1:at+2])
		case c < ' ' || c == 0x7f || c >= utf8.RuneSelf && l.bytes:
			fmt.Fprintf(&out, l.number, c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}
