package httpapi

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"skilld/client"
	"skilld/internal/suggest"
	"skilld/mounts"
)

// query reads a request's parameters, and keeps the first thing wrong with them.
type query struct {
	values url.Values
	known  []string
	err    error
}

func (c call) query() *query {
	values, err := url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		err = invalid("cannot read the query: %w", err)
	}
	return &query{values: values, err: err}
}

func (q *query) text(key, otherwise string) string {
	q.known = append(q.known, key)
	return cmp.Or(q.values.Get(key), otherwise)
}

func (q *query) required(key string) string {
	value := q.text(key, "")
	if value == "" {
		q.err = cmp.Or(q.err, invalid("the query parameter %s is missing", key))
	}
	return value
}

func (q *query) flag(key string) bool {
	value, err := strconv.ParseBool(q.text(key, "false"))
	if err != nil {
		q.err = cmp.Or(q.err, invalid("%s must be true or false", key))
	}
	return value
}

func (q *query) count(key string) int {
	value, err := strconv.ParseUint(q.text(key, "0"), 10, 31)
	if err != nil {
		q.err = cmp.Or(q.err, invalid("%s must be a whole number", key))
	}
	return int(value)
}

// check is called after all parameters are read.
func (q *query) check() error {
	for _, key := range slices.Sorted(maps.Keys(q.values)) {
		if !slices.Contains(q.known, key) {
			return invalid("this route has no query parameter %.80q%s", key, suggest.DidYouMean(key, q.known))
		}
	}
	return q.err
}

func (c call) readFile() error {
	q := c.query()
	path := q.required("path")
	if err := q.check(); err != nil {
		return err
	}
	file, err := c.ReadFile(c.r.Context(), c.name(), path)
	if err != nil {
		return err
	}
	defer file.Close()
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(&asProblems{ResponseWriter: c.w}, c.r, "", time.Time{}, file.(io.ReadSeeker))
	return nil
}

func (c call) writeFile() error {
	q := c.query()
	path := q.required("path")
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.WriteFile(c.r.Context(), c.name(), path, sized{c.body(), c.r.ContentLength}))
}

// sized lets the service refuse a body for its announced length.
type sized struct {
	io.Reader
	size int64
}

func (s sized) Size() int64 { return s.size }

func (c call) deleteFile() error {
	q := c.query()
	path, recursive := q.required("path"), q.flag("recursive")
	if err := q.check(); err != nil {
		return err
	}
	return c.done(c.DeleteFile(c.r.Context(), c.name(), path, recursive))
}

func (c call) stat() error {
	q := c.query()
	path := q.required("path")
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.Stat(c.r.Context(), c.name(), path))
}

func (c call) list() error {
	q := c.query()
	path := q.text("path", mounts.WorkspaceDir)
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.List(c.r.Context(), c.name(), path))
}

func (c call) glob() error {
	q := c.query()
	path, pattern := q.text("path", mounts.WorkspaceDir), q.required("pattern")
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.Glob(c.r.Context(), c.name(), path, pattern))
}

func (c call) grep() error {
	q := c.query()
	search := client.Search{
		Path: q.text("path", mounts.WorkspaceDir), Pattern: q.required("pattern"), Include: q.text("include", ""),
		Regexp: q.flag("regexp"), IgnoreCase: q.flag("ignore_case"), MaxMatches: q.count("max_matches"),
	}
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.Grep(c.r.Context(), c.name(), search))
}
