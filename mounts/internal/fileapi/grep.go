package fileapi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"skilld/internal/refusal"
	"skilld/mounts/internal/paths"
)

const (
	maxMatches  = 1000
	maxPattern  = 4096
	maxLine     = 1 << 20 // searched of one line
	maxExcerpt  = 500     // returned of one line
	binaryProbe = 8000    // a NUL within so many bytes marks a binary file
)

// Search is a query for [API.Grep].
type Search struct {
	Path       string // a file, or a folder to search throughout
	Pattern    string
	Regexp     bool // Pattern is RE2, not literal text
	IgnoreCase bool
	// Include is a glob for a file's name or, if it has a slash, for its path
	// from Path. Empty includes all.
	Include    string
	MaxMatches int // 1,000 when zero or above that
}

// Match is one matching line.
type Match struct {
	Path string
	Line int
	Text string // at most 500 bytes, around the first match
}

// Grep searches the text files that may be read.
func (a *API) Grep(ctx context.Context, q Search) (matches []Match, truncated bool, err error) {
	pattern, err := q.compile()
	if err != nil {
		return nil, false, err
	}
	done, err := a.admit()
	if err != nil {
		return nil, false, err
	}
	defer done()
	top, err := a.find(q.Path)
	if err == nil {
		err = top.Guard.Read(top.path)
	}
	if err != nil {
		return nil, false, refuse(q.Path, err)
	}
	w, cancel := a.search(ctx)
	defer cancel()
	g := grep{walker: w, pattern: pattern, limit: maxMatches, lines: bufio.NewReaderSize(nil, maxLine)}
	if q.MaxMatches > 0 {
		g.limit = min(q.MaxMatches, maxMatches)
	}
	if top.isDir() {
		err = w.walk(top, func(it item) (bool, error) {
			if !it.isRegular() || !q.includes(paths.Rebase(it.path, top.path, ".")) {
				return it.listable(), nil
			}
			f, err := it.open()
			if err != nil {
				return false, w.skip(err)
			}
			return false, g.scan(it.path, f)
		})
	} else if f, failed := top.open(); failed != nil {
		err = failed
	} else if err = g.scan(top.path, f); errors.Is(err, fs.SkipAll) {
		w.truncated, err = true, nil
	}
	return g.matches, w.truncated, refuse(q.Path, err)
}

func (q Search) compile() (*regexp.Regexp, error) {
	if q.Include != "" {
		if err := checkGlob(q.Include); err != nil {
			return nil, err
		}
	}
	if q.Pattern == "" || len(q.Pattern) > maxPattern {
		return nil, refusal.Invalid.Errorf("invalid_pattern", "a pattern must have 1 to %d bytes", maxPattern)
	}
	text := q.Pattern
	if !q.Regexp {
		text = regexp.QuoteMeta(text)
	}
	if q.IgnoreCase {
		text = "(?i)" + text
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, refusal.Invalid.Errorf("invalid_pattern", "%w", err)
	}
	return pattern, nil
}

func (q Search) includes(rel string) bool {
	if !strings.Contains(q.Include, "/") {
		rel = path.Base(rel)
	}
	return q.Include == "" || doublestar.MatchUnvalidated(q.Include, rel)
}

type grep struct {
	*walker
	pattern *regexp.Regexp
	limit   int
	lines   *bufio.Reader
	matches []Match
}

// scan searches and closes a file.
func (g *grep) scan(name string, f io.ReadCloser) error {
	defer f.Close()
	g.lines.Reset(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	head, err := g.lines.Peek(binaryProbe)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return nil
	}
	for number, inLine := 0, false; ; {
		if err := context.Cause(g.ctx); err != nil {
			return err
		}
		line, more, err := g.lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if inLine {
			g.truncated = true
		} else {
			number++
			if err := g.match(name, number, line); err != nil {
				return err
			}
		}
		inLine = more
	}
}

func (g *grep) match(name string, number int, line []byte) error {
	var at []int
	if len(line) <= maxExcerpt {
		at = g.pattern.FindIndex(line)
	} else {
		at = g.pattern.FindReaderIndex(timedRunes{g.ctx, bytes.NewReader(line)})
	}
	// A line that ran out of time seemed to end early, so its match is void.
	if err := context.Cause(g.ctx); err != nil || at == nil {
		return err
	}
	if len(g.matches) == g.limit {
		return fs.SkipAll
	}
	start := max(0, min(at[0]-maxExcerpt/5, len(line)-maxExcerpt))
	excerpt := line[start:min(len(line), start+maxExcerpt)]
	g.matches = append(g.matches, Match{Path: name, Line: number, Text: strings.ToValidUTF8(string(excerpt), "?")})
	return nil
}

// timedRunes ends when its context does: a large pattern on a long line can take
// minutes, and a regexp cannot be interrupted otherwise.
type timedRunes struct {
	ctx  context.Context
	line *bytes.Reader
}

func (t timedRunes) ReadRune() (rune, int, error) {
	if err := t.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return t.line.ReadRune()
}
