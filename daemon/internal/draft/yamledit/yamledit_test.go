package yamledit

import (
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

func key(name string, items ...Item) Item { return Item{Key: name, Items: items} }
func value(s string) Item                 { return Item{Value: Scalar(s)} }

func off(item Item) Item {
	item.Off = true
	return item
}

func TestAdd(t *testing.T) {
	packages := key("s", key("a", key("pip", value("x"))))
	hosts := key("s", key("a", off(key("net", key("allow", value("g"), value("h"))))))
	for _, test := range []struct {
		name, source string
		item         Item
		want, byHand string
	}{
		{"empty", "", packages, "s:\n  a:\n    pip:\n      - x\n", ""},
		{"no final line end", "v: 1 # one", packages, "v: 1 # one\ns:\n  a:\n    pip:\n      - x\n", ""},
		{"before the next key's comment", "s:\n    b: 1\n    # deep\n\n# next\nz: 1\n", packages,
			"s:\n    b: 1\n    # deep\n    a:\n      pip:\n        - x\n\n# next\nz: 1\n", ""},
		{"a list as deep as its key", "s:\n  a:\n    pip:\n    - w\n  b: 1\n", packages, "s:\n  a:\n    pip:\n    - w\n    - x\n  b: 1\n", ""},
		{"blank", "s: # none\nz: 1\n", packages, "s: # none\n  a:\n    pip:\n      - x\nz: 1\n", ""},
		{"null", "s: ~ # none\n", packages, "s: # none\n  a:\n    pip:\n      - x\n", ""},
		{"empty brackets", "s: {}", packages, "s:\n  a:\n    pip:\n      - x\n", ""},
		{"brackets", `s: {é: "]", a: {pip: [it's, 'a]''', b#c ]}}`, packages, `s: {é: "]", a: {pip: [it's, 'a]''', b#c, x ]}}`, ""},
		{"brackets over lines", "s:\n  a:\n    pip: [\n      w, # ]\n    ]\n", packages, "s:\n  a:\n    pip: [\n      w, x # ]\n    ]\n", ""},
		{"JSON", `{"v":1}`, packages, `{"v":1, s: {a: {pip: [x]}}}`, ""},
		{"markers", "---\nv: 1\n...\n", packages, "---\nv: 1\ns:\n  a:\n    pip:\n      - x\n...\n", ""},
		{"not UTF-8", "# caf\xe9\ns: {a: {pip: [w]}}\n", packages, "# caf\xe9\ns: {a: {pip: [w, x]}}\n", ""},
		{"a text over lines", "s:\n  b: |\n    # text\n", packages, "s:\n  b: |\n    # text\n  a:\n    pip:\n      - x\n", ""},
		{"present", "s: {a: {pip: ['x']}}\n", packages, "", ""},
		{"commented out by hand", "s:\n  a:\n    pip:\n      - w\n      # - x\n", packages, "", ""},
		{"an anchor", "s:\n  a: &both\n    pip: [w]\n  b: *both\n", packages, "", "s:\n  a:\n    pip:\n      - x"},
		{"merged", "s:\n  b: &b {pip: [w]}\n  a:\n    <<: *b\n", packages, "", "s:\n  a:\n    pip:\n      - x"},
		{"a suggestion", "s:\n  a:\n    v: 1\n", hosts, "s:\n  a:\n    v: 1\n    # net:\n    #   allow:\n    #     - g\n    #     - h\n", ""},
		{"more of a suggestion", "s:\n  a:\n    # net:\n    #   allow:\n    #     - g  # why\n", hosts,
			"s:\n  a:\n    # net:\n    #   allow:\n    #     - g  # why\n    #     - h\n", ""},
		{"a suggestion partly taken", "s:\n  a:\n    net:\n      allow:\n        - g\n", hosts, "s:\n  a:\n    net:\n      allow:\n        - g\n        # - h\n", ""},
		{"a suggestion for an empty list", "s:\n  a:\n    net:\n      allow: []\n", hosts, "", "s:\n  a:\n    net:\n      allow:\n        # - g\n        # - h"},
		{"a suggestion within brackets", "s:\n  a: {v: 1}\n", hosts, "", "s:\n  a:\n    # net:\n    #   allow:\n    #     - g\n    #     - h"},
	} {
		for _, newline := range []string{"\n", "\r\n", "\r"} {
			if test.want == "" {
				test.want = test.source
			}
			if newline != "\n" && !strings.Contains(test.source, "\n") {
				continue
			}
			source, want := strings.ReplaceAll(test.source, "\n", newline), strings.ReplaceAll(test.want, "\n", newline)
			for _, round := range []string{"first", "second"} {
				got, byHand, err := Add(source, []Item{test.item})
				if got != want || byHand != test.byHand || err != nil {
					t.Errorf("%s, %q, %s time: got %q, %q, %v; want %q, %q", test.name, newline, round, got, byHand, err, want, test.byHand)
				}
				source = got
			}
		}
	}
}

func TestAValueIsNeverChanged(t *testing.T) {
	// A line end after this text would become part of it.
	if got, _, err := Add("v: |\n  text", []Item{key("s", value("x"))}); err == nil {
		t.Errorf("got %q", got)
	}
}

func TestTextStaysText(t *testing.T) {
	parts := []string{"a", "null", "\n", "\r", "\u0085", "\u2028", "\u2029", "\ufeff", ": ", " #", "# ", "- ", `"`, "'", `\`, "{", "]", ",", "*", "&", "!", "|", "\x00", "\x7f", "\t", "é", "./", "<<", "~"}
	random := rand.New(rand.NewPCG(1, 2))
	word := func() (s string) {
		for range 1 + random.IntN(4) {
			s += parts[random.IntN(len(parts))]
		}
		return s
	}
	suggestion := regexp.MustCompile(`(?m)^( *)# `)
	for range 500 {
		name, on, suggested := word(), word(), word()+"b"
		items := []Item{{Key: name, Above: []string{word()}, Note: word(), Items: []Item{
			key("on", Item{Value: Scalar(on), Note: word()}), off(key("off", Item{Value: Scalar(suggested), Note: word()})),
		}}}
		got, _, err := Add("", items)
		if again, _, _ := Add(got, items); err != nil || again != got {
			t.Fatalf("%v; the first time gave %q, and the second %q", err, got, again)
		}
		for source, want := range map[string]map[string][]string{
			got: {"on": {on}}, suggestion.ReplaceAllString(got, "$1"): {"on": {on}, "off": {suggested}},
		} {
			var read map[string]map[string][]string
			if err := yaml.Unmarshal([]byte(source), &read); err != nil || !reflect.DeepEqual(read, map[string]map[string][]string{name: want}) {
				t.Fatalf("%q reads as %q, %v", source, read, err)
			}
		}
	}
}
