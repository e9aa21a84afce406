package compat

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// decodeAll decodes a stream of JSON values.
func decodeAll(t *testing.T, text string) []any {
	var values []any
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var value any
		if err := decoder.Decode(&value); err != nil {
			t.Fatalf("%v in:\n%s", err, text)
		}
		values = append(values, value)
	}
	return values
}

// eachValue visits the strings, numbers, booleans and nulls in a decoded value.
func eachValue(path string, value any, visit func(path string, value any)) {
	switch value := value.(type) {
	case node:
		for name, member := range value {
			eachValue(path+"."+name, member, visit)
		}
	case []any:
		for i, item := range value {
			eachValue(fmt.Sprintf("%s[%d]", path, i), item, visit)
		}
	default:
		visit(path, value)
	}
}
