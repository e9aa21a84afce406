package skills

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// wantVerdict takes the start of each problem, as "severity file:line: message".
func wantVerdict(t *testing.T, f files, want ...string) {
	t.Helper()
	dir := f.write(t)
	all, err := Validate(dir)
	must(t, err)
	snapshot := &Snapshot{}
	for _, p := range all[0].Problems {
		p.Path = strings.TrimPrefix(p.Path, all[0].Path+"/")
		snapshot.Problems = append(snapshot.Problems, p)
	}
	wantProblems(t, snapshot, want...)
	equal(t, all[0].Valid, !strings.Contains("\n"+strings.Join(want, "\n"), "\nerror"))
}

func TestValidateFrontmatter(t *testing.T) {
	const sound = "name: a\ndescription: d\n"
	for head, want := range map[string]string{
		sound + "license: MIT\nallowed-tools: Read\ncompatibility: x\nmetadata:\n  v: 1.0\n": "",
		"name: \uff41\ndescription: " + strings.Repeat("字", 1024) + "\n":                     "",
		"name: a\ndescription: " + strings.Repeat("字", 1025) + "\n":                          "error SKILL.md:3: the description has 1025 characters",
		sound + "compatibility: " + strings.Repeat("x", 501) + "\n":                          "error SKILL.md:4: the compatibility has 501",
		"name: b\ndescription: d\n":                                                          `error SKILL.md:2: the name "b" must be the folder's`,
		"description: d\n":                                                                   "error SKILL.md:1: the frontmatter has no name",
		"name: a\ndescription: ' '\n":                                                        "error SKILL.md:3: the description is empty",
		"name: a\ndescription: Use when: x\n":                                                `error SKILL.md:3: the value of "description" needs quotes`,
		"name: a\ndescription: d\xff\n":                                                      "error SKILL.md:3: the text is not UTF-8",
		"name: a\ndescription: d #e\n":                                                       "warning SKILL.md:3: other tools end the description at",
		sound + "name: a\n":                                                                  `error SKILL.md:4: the key "name" is repeated`,
		sound + "licence: MIT\n":                                                             `error SKILL.md:4: the specification has no key "licence"; did you mean`,
		sound + "compatibility:\n  os: x\n":                                                  "error SKILL.md:4: the compatibility must be text",
		sound + "metadata: {a: b}\n":                                                         "error SKILL.md:4: the reference parser refuses [",
		sound + "license: &x 'MIT'\n":                                                        "error SKILL.md:4: the reference parser refuses YAML anchors",
		sound + "...\n":                                                                      "error SKILL.md:4: the frontmatter must end with ---",
		sound + "metadata:\n  a:\n    b: c\n":                                                `warning SKILL.md:4: "a" in metadata should be text`,
		sound + "allowed-tools:\n  - Read\n":                                                 "warning SKILL.md:4: allowed-tools should be text",
		sound + "metadata:\n  a: b\n c: d\n":                                                 "error SKILL.md:6: the frontmatter is not valid YAML",
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			f := files{"a/SKILL.md": strings.ReplaceAll("---\n"+head+"---\n", "\n", lineEnd)}
			wantVerdict(t, f, strings.FieldsFunc(want, func(rune) bool { return false })...)
		}
	}
	for name, want := range map[string]string{
		"Ab": "must be lower case", "a_b": "may hold only", "a--b": "must not start", "a-": "must not start",
	} {
		wantVerdict(t, files{name + "/SKILL.md": md(name)}, fmt.Sprintf("error SKILL.md:2: the name %q %s", name, want))
	}
	long := strings.Repeat("я", 64)
	wantVerdict(t, files{long + "/SKILL.md": md(long)})
	wantVerdict(t, files{long + "я/SKILL.md": md(long + "я")}, "error SKILL.md:2: the name has 65 characters")
	wantVerdict(t, files{"a/SKILL.md": "\n" + md("a")}, "error SKILL.md:1: the --- must be the file's first line")
	wantVerdict(t, files{"a/SKILL.md": "<!-- c -->\n" + md("a")}, "error SKILL.md:1: the --- must be the file's first line")
	wantVerdict(t, files{"a/skill.md": "\ufeff" + md("a")}, "warning skill.md: the file should be named", "warning skill.md:1: the file starts with a byte order mark")
	wantVerdict(t, files{"a/README.md": ""}, "error ")
}

func TestValidateLeavesOutFixtures(t *testing.T) {
	dir := files{
		"a/SKILL.md": md("a"), "a/tests/fixtures/bad/SKILL.md": md("Bad"), "a/tests/SKILL.md": "---\n[\n---\n",
		"a/tests/gone": "-> nowhere", "a/skills/inner/SKILL.md": md("other"), "tests/b/SKILL.md": md("b"),
	}.write(t)
	for folder, want := range map[string]string{
		"a":                    "a:true",
		"a/tests/fixtures/bad": "a/tests/fixtures/bad:false",
		".":                    "a:true a/skills/inner:false tests/b:true",
	} {
		all, err := Validate(filepath.Join(dir, folder))
		must(t, err)
		var got []string
		for _, v := range all {
			got = append(got, fmt.Sprint(strings.TrimPrefix(v.Path, dir+"/"), ":", v.Valid))
			for _, p := range v.Problems {
				_, err := os.Lstat(p.Path)
				must(t, err)
			}
		}
		equal(t, strings.Join(got, " "), want)
	}
	inner, err := openCatalog(t, Options{}, dir+"/a").Snapshot().Folder("other")
	must(t, err)
	equal(t, inner, dir+"/a/skills/inner")
}

func TestValidateLinks(t *testing.T) {
	body := strings.Join([]string{
		`[a](ref/a%20b.md#top "title") ![b](<ref/a b.md>) [c](./ref/) [d](x\_(1).txt) [e](#x) [f](https://example.com/x.md) [g](/abs) [h]({dir}/x.md)`,
		"`[code](gone.md)` <!-- [comment](gone.md)",
		"[comment](gone.md) --> \\[escaped\\](gone.md)",
		"- ````md",
		"  ```",
		"  [fenced](gone.md)",
		"  ````",
		"[`typo`](ref/A%20b.md)",
		"[label]: gone.png",
		"[^note]: text.",
		"[title](url) [sibling](../b/SKILL.md) [far](../c/SKILL.md)",
	}, "\r\n")
	wantVerdict(t, files{"a/SKILL.md": md("a") + body, "a/ref/a b.md": "[back](../SKILL.md)\n[on](gone.md)", "a/x_(1).txt": "", "b/SKILL.md": md("b")},
		`error SKILL.md:13: the link to "ref/A%20b.md" leads to no file; did you mean`,
		`error SKILL.md:14: the link to "gone.png"`,
		`warning SKILL.md:16: the link to "url"`,
		`warning SKILL.md:16: the link to "../b/SKILL.md" leaves`,
		`error SKILL.md:16: the link to "../c/SKILL.md" leaves`,
		`warning ref/a b.md:2: the link to "gone.md"`)
}
