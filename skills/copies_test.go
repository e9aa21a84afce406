package skills

import (
	"os"
	"path"
	"strings"
	"testing"
	"time"
)

// copiesOf maps the base name of each copy to its content, after a * if it is executable.
func copiesOf(t *testing.T, c *Catalog, store string, command bool) files {
	t.Helper()
	list, err := c.Snapshot().Skills[0].Copies(store, command)
	must(t, err)
	got := files{}
	for _, copied := range list {
		data, err := os.ReadFile(copied.Source)
		must(t, err)
		info, err := os.Stat(copied.Source)
		must(t, err)
		if copied.Host != "" {
			got[path.Base(copied.Container)] = map[bool]string{true: "*"}[info.Mode()&0o111 != 0] + string(data)
		}
	}
	return got
}

func TestWhichFilesGetCopies(t *testing.T) {
	const png, python = "\x89PNG\r\n\x1a\n\x00\r\n", "#!/usr/bin/env python3\n"
	for name, c := range map[string]struct {
		files   files // those whose names start with x are executable
		command bool
		want    files
	}{
		"clean":           {files: files{"x.sh": ". lib.sh\n", "lib.sh": "a\n", "x.py": python, "a.py": "a\r\n", "a.csv": "a\r\n"}, command: true},
		"one script":      {files: files{"a.sh": "#!/bin/sh\n", "a.txt": ""}},
		"only imports":    {files: files{"a.py": python + "import b\n", "b.py": python}},
		"deliberate CR":   {files: files{"x.sh": "#!/bin/sh\ncat <<E\nGET /\r\n\r\nE\n"}, command: true},
		"LF and payload":  {files: files{"x.sh": "#!/bin/sh\nexit\n" + png}, command: true},
		"not runnable":    {files: files{"x.sh": "jq . a.json\n# source a.json\n", "a.json": "{}\r\n"}, command: true},
		"CRLF":            {files: files{"x.sh": "\ufeffa '\r'\r\nb\r\r\n\xe9\r\n"}, want: files{"x.sh": "*a '\r'\nb\r\n\xe9\n"}},
		"mixed":           {files: files{"x": "#!/bin/bash\na\r\nb\nc\r\n"}, want: files{"x": "*#!/bin/bash\na\nb\nc\n"}},
		"CR":              {files: files{"x.sh": "#!/bin/sh\ra"}, want: files{"x.sh": "*#!/bin/sh\na"}},
		"UTF-16":          {files: files{"x.sh": "\xff\xfea\x00\r\x00\n\x00"}, want: files{"x.sh": "*a\n"}},
		"payload":         {files: files{"x.sh": "exit\r\nDATA\r\n" + png}, want: files{"x.sh": "*exit\nDATA\n" + png}},
		"sourced":         {files: files{"x.sh": `[ -f y ] && . "$D/a.conf"`, "a.conf": "source .b\r\n", ".b": "B=1\r\n"}, want: files{"a.conf": "source .b\n", ".b": "B=1\n"}},
		"sibling":         {files: files{"x.py": "import subprocess\n", "b.py": python}, want: files{"b.py": "*" + python}},
		"by a command":    {files: files{"x.py": "#!/usr/bin/env python3\r\n"}, command: true, want: files{"x.py": "*" + python}},
		"env of macOS":    {files: files{"x.ts": "#!/usr/bin/env npx tsx\n", "x.py": "#!/usr/bin/env -S uv run\n"}, command: true, want: files{"x.ts": "*#!/.skilld-launch npx tsx\n"}},
		"author's Python": {files: files{"x.py": "#!/v/python3.12 -u\na\n"}, command: true, want: files{"x.py": "*#!/.skilld-launch /v/python3.12:python3.12:python3 -u\na\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, store := files{"SKILL.md": md("a")}.write(t), t.TempDir()
			c.files.writeTo(t, dir)
			for name := range c.files {
				if strings.HasPrefix(name, "x") {
					must(t, os.Chmod(dir+"/"+name, 0o755))
				}
			}
			if c.want == nil {
				c.want = files{}
			}
			equal(t, copiesOf(t, openCatalog(t, Options{}, dir), store, c.command), c.want)
		})
	}
}

func TestCopiesFollowChanges(t *testing.T) {
	dir, store, link := files{"SKILL.md": md("a"), "scripts/a.sh": "one\n"}.write(t), t.TempDir(), t.TempDir()+"/link"
	c := openCatalog(t, Options{Watch: true}, dir)
	before := c.Snapshot()
	equal(t, copiesOf(t, c, store, false), files{})
	files{"scripts/a.sh": "two\r\n"}.writeTo(t, dir)
	equal(t, copiesOf(t, c, store, false), files{"a.sh": "*two\n"})
	equal(t, c.Snapshot() == before, true)

	must(t, os.RemoveAll(store))
	must(t, os.Link(dir+"/scripts/a.sh", link))
	equal(t, copiesOf(t, c, store, false), files{"a.sh": "*two\n"})
	sets, err := os.ReadDir(store)
	must(t, err)
	must(t, os.Chtimes(store+"/"+sets[0].Name(), time.Time{}, time.Now().AddDate(0, 0, -8)))
	must(t, os.WriteFile(link, []byte("three\r\n"), 0o644))
	equal(t, copiesOf(t, c, store, false), files{"a.sh": "*three\n"})
	if left, _ := os.ReadDir(store); len(left) != 1 {
		t.Errorf("the unused set is not swept: %v", left)
	}
}
