package needs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"skilld/client"
	"skilld/skills"
)

// files describes a tree. A content of "-> x" is a symlink.
type files map[string]string

const header = "---\nname: s\ndescription: A skill.\n---\n"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f files) writeTo(t testing.TB, dir string) {
	t.Helper()
	for name, content := range f {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(t, os.Symlink(target, name))
		} else {
			must(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
}

func load(t testing.TB, dir string) []*skills.Skill {
	t.Helper()
	sources, err := skills.ParseSources([]string{dir})
	must(t, err)
	catalog, err := skills.NewCatalog(skills.Options{Sources: sources})
	must(t, err)
	t.Cleanup(func() { catalog.Close() })
	return catalog.Snapshot().Skills
}

// needs makes a skill of the files, with an empty SKILL.md unless they have one.
func (f files) needs(t testing.TB) client.SkillNeeds {
	t.Helper()
	dir := t.TempDir()
	files{"SKILL.md": header}.writeTo(t, dir+"/s")
	f.writeTo(t, dir+"/s")
	return Of(load(t, dir)[0], nil)
}

// expect compares a list with lines such as "pillow start scripts/a.py:1 guessed [scripts/a.py]".
func expect(t *testing.T, list []client.Requirement, want ...string) {
	t.Helper()
	var got []string
	for _, r := range list {
		line := fmt.Sprint(r.Name, " ", r.When, " ", r.Evidence)
		if r.Optional {
			line += " optional"
		}
		if r.Guessed {
			line += " guessed"
		}
		if len(r.Alternatives) > 0 {
			line += " or " + strings.Join(r.Alternatives, ",")
		}
		if len(r.Scripts) > 0 {
			line += fmt.Sprint(" ", r.Scripts)
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestImportsAreFollowedThroughHelpers(t *testing.T) {
	n := files{
		"scripts/a.py":      "import os, helper\ndef f():\n    import lib.late\n",
		"scripts/b.py":      "from lib import late\nimport acme_widgets\n",
		"scripts/helper.py": "from PIL import Image\nif __name__ == '__main__':\n    import yaml\n",
		"lib/late.py":       "from . import deep\n",
		"lib/deep.py":       "import cv2\ntry:\n    import tqdm\nexcept ImportError:\n    pass\n",
	}.needs(t)
	expect(t, n.Pip,
		"acme-widgets start scripts/b.py:2 guessed [scripts/b.py]",
		"opencv-python start lib/deep.py:1 [scripts/b.py]",
		"pillow start scripts/helper.py:1 [scripts/a.py scripts/helper.py]",
		"pyyaml start scripts/helper.py:3 [scripts/helper.py]",
		"tqdm later lib/deep.py:3 optional")
	if r := n.Pip[1]; r.Conda != "opencv" || !slices.Equal(r.Modules, []string{"cv2"}) {
		t.Errorf("cv2 gave %+v", r)
	}
}
