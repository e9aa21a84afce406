package httpapi

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"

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
