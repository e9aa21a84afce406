package jsonedit

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

// FuzzSet compares an edit of the text with the same edit of the decoded value.
func FuzzSet(f *testing.F) {
	f.Add(`{"a": 1.10, "skills": {"x": {"enabled": true, "b": [","]}}}`, "x")
	f.Add("{\r\n\t\"skills\" : null ,\"skills\":{ }\r\n}", `"é"`)
	f.Add(`[]`, "")
	f.Fuzz(func(t *testing.T, document, name string) {
		if !json.Valid([]byte(document)) {
			return
		}
		path := []string{"skills", strings.ToValidUTF8(name, ""), "enabled"}
		equal := func(have, want string) bool { return have == want }
		edited := Set([]byte(document), path, "false", equal)
		if !json.Valid(edited) || !reflect.DeepEqual(decoded(t, string(edited)), withFalse(decoded(t, document), path)) {
			t.Fatalf("the edit gave %s", edited)
		}
		if again := Set(edited, path, "false", equal); string(again) != string(edited) {
			t.Errorf("a second edit changed %s to %s", edited, again)
		}
	})
}

func decoded(t *testing.T, document string) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func withFalse(value any, path []string) any {
	if len(path) == 0 {
		return false
	}
	object, ok := value.(map[string]any)
	if !ok {
		object = map[string]any{}
	}
	object[path[0]] = withFalse(object[path[0]], path[1:])
	return object
}
