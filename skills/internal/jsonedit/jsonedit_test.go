package jsonedit

import (
	"strings"
	"testing"
)

func TestSet(t *testing.T) {
	for before, want := range map[string]string{
		`{}`:                                    `{"a": {"b": false}}`,
		`{"a": null}`:                           `{"a": {"b": false}}`,
		` { "a" : { "b" : true } } `:            ` { "a" : { "b" : false } } `,
		`{"z":1.10,"a":{"c":"\u00e9}"}}`:        `{"z":1.10,"a":{"c":"\u00e9}", "b": false}}`,
		`{"A": {"b": 1}, "\u0061": {"B": [2]}}`: `{"A": {"b": false}, "\u0061": {"B": false}}`,
		"{\r\n\t\"x\": {\"a\": 1},\r\n\t\"y,\": 2\r\n}\r\n": "{\r\n\t\"x\": {\"a\": 1},\r\n\t\"y,\": 2,\r\n\t\"a\": {\"b\": false}\r\n}\r\n",
	} {
		if got := Set([]byte(before), []string{"a", "b"}, "false", strings.EqualFold); string(got) != want {
			t.Errorf("%q became %q", before, got)
		}
	}
}
