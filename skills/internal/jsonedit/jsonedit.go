// Package jsonedit changes one value in a JSON document, and leaves every other
// byte as it was.
package jsonedit

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// member is a key of an object, with offsets in the object's text.
type member struct {
	key        string
	lead       []byte // the white space before the key
	start, end int    // of the value
}

// Set returns valid JSON with the value at a path of keys replaced or added.
// Every key for which same is true is followed, since a reader may take any.
func Set(document []byte, path []string, value string, same func(have, want string) bool) []byte {
	if len(path) == 0 {
		return []byte(value)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(document), []byte("{")) {
		document = []byte("{}")
	}
	all := members(document)
	found := false
	for _, m := range slices.Backward(all) {
		if same(m.key, path[0]) {
			found = true
			document = slices.Concat(document[:m.start], Set(document[m.start:m.end], path[1:], value, same), document[m.end:])
		}
	}
	if found {
		return document
	}
	key, _ := json.Marshal(path[0])
	added := slices.Concat(key, []byte(": "), Set(nil, path[1:], value, same))
	at := bytes.IndexByte(document, '{') + 1
	if len(all) > 0 {
		last := all[len(all)-1]
		if len(last.lead) == 0 {
			last.lead = []byte(" ")
		}
		at, added = last.end, slices.Concat([]byte(","), last.lead, added)
	}
	return slices.Concat(document[:at], added, document[at:])
}

func members(object []byte) (all []member) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, err := decoder.Token()
	for from := int(decoder.InputOffset()); err == nil && decoder.More(); {
		var key json.Token
		var value json.RawMessage
		if key, err = decoder.Token(); err != nil || decoder.Decode(&value) != nil {
			break
		}
		before, _, _ := strings.Cut(string(object[from:decoder.InputOffset()]), `"`)
		from = int(decoder.InputOffset())
		all = append(all, member{key.(string), []byte(before[strings.IndexByte(before, ',')+1:]), from - len(value), from})
	}
	return all
}
