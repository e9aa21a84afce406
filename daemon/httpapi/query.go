package httpapi

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"skilld/internal/suggest"
)

// query reads a request's parameters, and remembers the first error.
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

func (q *query) flag(key string) bool { return q.flagOr(key, false) }

func (q *query) flagOr(key string, otherwise bool) bool {
	value, err := strconv.ParseBool(q.text(key, strconv.FormatBool(otherwise)))
	if err != nil {
		q.err = cmp.Or(q.err, invalid("%s must be true or false", key))
	}
	return value
}

func (q *query) count(key string) int { return int(q.number(key, 31)) }

func (q *query) offset(key string) int64 { return q.number(key, 63) }

// duration takes a bare number for seconds, as a limit does.
func (q *query) duration(key string) time.Duration {
	text := q.text(key, "0")
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		q.err = cmp.Or(q.err, invalid("%s must be a time such as 10s", key))
	}
	return value
}

func (q *query) number(key string, bits int) int64 {
	value, err := strconv.ParseUint(q.text(key, "0"), 10, bits)
	if err != nil {
		q.err = cmp.Or(q.err, invalid("%s must be a whole number", key))
	}
	return int64(value)
}

// check returns the first error. It must come last, since it refuses the
// parameters that no handler has asked for.
func (q *query) check() error {
	for _, key := range slices.Sorted(maps.Keys(q.values)) {
		if !slices.Contains(q.known, key) {
			return invalid("this route has no query parameter %.80q%s", key, suggest.DidYouMean(key, q.known))
		}
	}
	return q.err
}
