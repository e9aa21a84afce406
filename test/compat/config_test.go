package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"skilld/internal/testdaemon"
)

// The keys exist only in the decoder's code, so the test learns them from the
// binary: it puts a wrong value at a path, and reads what was expected there.
func TestConfigurationKeys(t *testing.T) {
	t.Parallel()
	compare(t, func(t *testing.T, v version) contract {
		d := v.daemon(t, nil)
		return readKeys(func(config string) string { return load(d, config) })
	}, "profiles.name.skills.name.secrets.name.file takes a single value", "mounts[0].read_only takes a single value",
		"scan may be warn", "scan.exceptions[0].sha256 takes a single value", "dependencies.limits.pids takes a single value")
}

// load returns what skilld has to say of a configuration.
func load(d *testdaemon.Daemon, config string) string {
	d.Write("skilld.yaml", config)
	out, _ := d.Command("skills", "list").CombinedOutput()
	return string(out)
}

const (
	unknownKey = "zzzzzzzzzzzzzzzz" // like no key, so that the answer lists all and suggests none
	freeKey    = "name"             // for maps whose keys the operator chooses
	firstItem  = "[0]"
	// A file gets 20 problems listed, and one wrong value can cause three.
	pathsAtOnce = 5
)

var (
	keyList    = regexp.MustCompile(`the keys here are (.*)`)
	choiceList = regexp.MustCompile(`one of (\w+(?:, \w+)+)`)
)

func readKeys(load func(config string) string) contract {
	c := newContract()
	var visit func(parent, keys []string)
	visit = func(parent, keys []string) {
		for keys := range slices.Chunk(keys, pathsAtOnce) {
			toMap, toWord := load(document(parent, keys, node{unknownKey: node{}})), load(document(parent, keys, unknownKey))
			for _, key := range keys {
				path := append(slices.Clone(parent), key)
				name := strings.ReplaceAll(strings.Join(path, "."), "."+firstItem, firstItem)
				visit(path, c.readKey(name, problemsAt(name, toMap), problemsAt(name, toWord)))
			}
		}
	}
	visit(nil, c.readKey("the top level", load(document(nil, []string{unknownKey}, 1)), "found a single value"))
	return c
}

// readKey takes the answers to a map and to a word at one path, and returns the keys beneath it.
func (c contract) readKey(name, toMap, toWord string) []string {
	c.offer("%s", name)
	single := !strings.Contains(toWord, "found a single value")
	if single {
		c.offer("%s takes a single value", name)
	}
	if choices := choiceList.FindStringSubmatch(toWord); choices != nil {
		for choice := range strings.SplitSeq(choices[1], ", ") {
			c.offer("%s may be %s", name, choice)
		}
	}
	switch keys := keyList.FindStringSubmatch(toMap); {
	case keys != nil:
		return strings.Split(keys[1], ", ")
	case strings.Contains(toMap, "expected a list"):
		return []string{firstItem}
	case !single:
		return []string{freeKey}
	}
	return nil
}

// document returns a configuration that has one value at some keys of a path.
func document(path, keys []string, value any) string {
	wrap := func(keys []string) {
		entries := node{}
		for _, key := range keys {
			entries[key] = value
		}
		if value = entries; keys[0] == firstItem {
			value = []any{entries[firstItem]}
		}
	}
	wrap(keys)
	for _, key := range slices.Backward(path) {
		wrap([]string{key})
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func problemsAt(path, answer string) string {
	return strings.Join(regexp.MustCompile(`:\d+: `+regexp.QuoteMeta(path)+`: .*`).FindAllString(answer, -1), "\n")
}

func TestConfigurationKeysCheckCanFail(t *testing.T) {
	const answers = `:1: gate: "z" is not one of auto, always
:1: sources: expected a list, found a single value`
	const text = "the keys here are gate, sources\n" + answers
	read := func(text string) contract { return readKeys(func(string) string { return text }) }
	tryEdits(t, text, against(text, read),
		edit{from: "gate, sources", to: "gate, more, sources"},
		edit{from: "gate, sources", to: "gate", breaks: "sources[0]"},
		edit{from: "auto, always", to: "auto, never", breaks: "gate may be always"},
		edit{from: "expected a list", to: "expected a map", breaks: "sources[0]"},
		edit{from: `"z" is not`, to: "found a single value, not", breaks: "gate takes a single value"},
	)
}

// The file has a value of each form. Both versions must draw the same verdicts from it.
func TestVersion1Configuration(t *testing.T) {
	t.Parallel()
	release, today := versions(t)
	for _, v := range []version{release, today} {
		d := v.daemon(t, map[string]string{
			"skilld.yaml":                   string(must(os.ReadFile("testdata/version1.yaml"))(t)),
			"support.token":                 "0123456789abcdef0123456789abcdef",
			"reports/a.md":                  "",
			"skills/public/ticket/SKILL.md": testdaemon.SkillFile("ticket"),
		})
		if out := cli(t, d, "policy", "check"); !strings.Contains(out, "4 ") {
			t.Errorf("%s did not check four expectations:\n%s", v.binary, out)
		}
		for _, shipped := range must(filepath.Glob(filepath.Join(release.source, "packaging/*.yaml")))(t) {
			d.Write("skilld.yaml", string(must(os.ReadFile(shipped))(t)))
			cli(t, d, "skills", "list")
		}
	}
}
