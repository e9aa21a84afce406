package needs

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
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

func TestOwnModulesAreNoPackages(t *testing.T) {
	n := files{
		"scripts/a.py":          "import docx, utils, scripts.b, pptx, s\nfrom checks.xml import run\nimport openai\n",
		"scripts/b.py":          "",
		"scripts/openai.py":     "",
		"scripts/checks/xml.py": "import lxml\n",
		"lib/utils.py":          "import numpy\n",
		// Neither is where Python would look.
		"lib/docx.py":    "",
		"pptx/notes.txt": "",
	}.needs(t)
	expect(t, n.Pip,
		"lxml start scripts/checks/xml.py:1 [scripts/a.py scripts/checks/xml.py]",
		"numpy start lib/utils.py:1 [scripts/a.py]",
		"python-docx start scripts/a.py:1 [scripts/a.py]",
		"python-pptx start scripts/a.py:1 [scripts/a.py]",
		"s start scripts/a.py:1 guessed [scripts/a.py]")
}

func TestTheSkillsOwnWordNamesAPackage(t *testing.T) {
	n := files{
		"SKILL.md":         header + "Run `pip install python-acme`, or `pip install -i https://mine.io/simple inhouse`.\n",
		"requirements.txt": "# pinned\nopencv-python-headless==4.9 # no GUI\n-e .\nunused\n",
		"scripts/a.py": "import cv2, acme, inhouse\nfrom google import genai\n" +
			"try:\n    import frob\nexcept ImportError:\n    raise SystemExit('pip install frobnicator')\n" +
			"try:\n    import pypdf\nexcept ImportError:\n    import PyPDF2\n" +
			"try:\n    import ujson\nexcept ImportError:\n    import json\n",
	}.needs(t)
	expect(t, n.Pip,
		"frobnicator start scripts/a.py:4 [scripts/a.py]",
		"google-genai start scripts/a.py:2 [scripts/a.py]",
		"inhouse start scripts/a.py:1 guessed [scripts/a.py]",
		"opencv-python-headless start scripts/a.py:1 [scripts/a.py]",
		"pypdf start scripts/a.py:8 or pypdf2 [scripts/a.py]",
		"pypdf2 later scripts/a.py:10 optional",
		"python-acme start scripts/a.py:1 [scripts/a.py]",
		"ujson later scripts/a.py:12 optional",
		"unused declared requirements.txt:4")
	if r := n.Pip[3]; r.Manifest != "requirements.txt" || r.Spec != "opencv-python-headless==4.9" {
		t.Errorf("got %+v", r)
	}
}

func TestDependenciesInTheFrontmatter(t *testing.T) {
	n := files{
		"SKILL.md":     "---\nname: s\ndescription: On torch.\ndependencies: [torch>=2, acme, other-skill]\n---\n",
		"scripts/a.py": "import acme\n",
	}.needs(t)
	expect(t, n.Pip, "acme start scripts/a.py:1 [scripts/a.py]", "torch declared SKILL.md:4")
}

func TestManifestIsGivenOnlyWhereItPreparesEveryScript(t *testing.T) {
	const block = "# /// script\n# dependencies = [\n#   'rich',\n#   'httpx>=1',\n# ]\n# ///\n"
	n := files{
		"scripts/a.py":   block + "import rich, httpx, numpy, scipy\n",
		"scripts/b.py":   "import rich\n",
		"pyproject.toml": "[project]\ndependencies = ['numpy']\n[project.optional-dependencies]\nall = [\n'scipy',\n'tqdm']\n",
	}.needs(t)
	var got []string
	for _, r := range n.Pip {
		got = append(got, r.Name+"="+r.Manifest)
	}
	if want := []string{"httpx=scripts/a.py", "numpy=pyproject.toml", "rich=", "scipy=", "tqdm="}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	expect(t, n.Pip[4:], "tqdm declared pyproject.toml:6 optional")
}

func TestNodePackages(t *testing.T) {
	n := files{
		"scripts/a.ts":                          "import fs from 'fs/promises'\nimport 'node:test'\nimport './../lib/b.js'\nimport 'kit'\nimport 'shipped'\nimport '@/lib/c'\n",
		"lib/b.ts":                              "import '@acme/ui/button'\nimport 'listed'\nimport 'forked'\n",
		"lib/c/index.js":                        "require('sharp')\n",
		"vendor/kit/package.json":               `{"name": "kit", "exports": {".": {"import": "./main.js"}}}`,
		"vendor/kit/main.js":                    "import 'zod'\n",
		"package.json":                          "{\"dependencies\": {\n\"listed\": \"^2\",\n\"kit\": \"file:vendor/kit\",\n\"forked\": \"github:a/b\"},\n\"devDependencies\": {\n\"jest\": \"*\"}}",
		"scripts/node_modules/shipped/index.js": "require('no')\n",
	}.needs(t)
	expect(t, n.NPM,
		"@acme/ui start lib/b.ts:1 guessed [scripts/a.ts]",
		"forked start lib/b.ts:3 guessed [scripts/a.ts]",
		"jest declared package.json:6 optional",
		"listed start lib/b.ts:2 [scripts/a.ts]",
		"sharp start lib/c/index.js:1 [scripts/a.ts]",
		"zod start vendor/kit/main.js:1 [scripts/a.ts]")
}

func TestProgramsVariablesAndHosts(t *testing.T) {
	n := files{
		"SKILL.md": "---\nname: s\ndescription: A skill.\nrequires:\n  anyBins: [jq, gojq]\n  env: [TEAM]\n---\n" +
			"```bash\npandoc a.md\nmarkitdown a.pdf\n```\n",
		"references/api.md": "```python\nimport pandas, their_app\nrequests.get('https://no.io', os.environ['NO_KEY'])\n```\n",
		"scripts/a":         "#!/bin/sh\n. \"$(dirname \"$0\")/../lib/common.sh\"\nlog $LEVEL $HOME\ncurl -u \"$ACME_TOKEN\" https://acme.io\n",
		"lib/common.sh":     "LEVEL=1\nlog() { ffprobe; }\n",
		"scripts/b.py":      "import pdf2image, openai\n",
	}.needs(t)
	expect(t, n.Programs,
		"curl later scripts/a:4", "ffprobe later lib/common.sh:2", "jq declared SKILL.md:5 or gojq", "pandoc instructions SKILL.md:9",
		"pdftoppm later scripts/b.py:1", "python3 start scripts/b.py:1 or python [scripts/b.py]", "sh start scripts/a:1 [scripts/a]")
	expect(t, n.Pip[:3], "markitdown instructions SKILL.md:10", "openai start scripts/b.py:1 [scripts/b.py]", "pandas instructions references/api.md:2 optional")
	expect(t, n.Env, "ACME_TOKEN later scripts/a:4", "OPENAI_API_KEY later scripts/b.py:1 guessed", "TEAM declared SKILL.md:6")
	expect(t, n.Hosts, "acme.io:443 later scripts/a:4", "api.openai.com:443 later scripts/b.py:1 guessed")
	if len(n.Pip) != 4 || n.Programs[4].Conda != "poppler" || !n.Env[0].Secret || n.Env[2].Secret {
		t.Errorf("got %+v", n)
	}
}

func TestAPluginsSharedFilesAreFollowed(t *testing.T) {
	dir := t.TempDir()
	files{
		"p/.claude-plugin/plugin.json": "{}",
		"p/lib/shared.py":              "import yaml\n",
		"p/util.js":                    "require('sharp')\n",
		"p/lib/leak.py":                "-> ../../outside.py",
		"outside.py":                   "import private\n",
		"p/skills/s/SKILL.md":          header,
		"p/skills/s/scripts/a.py":      "import shared, leak\n",
		"p/skills/s/scripts/b.js":      "require('../../../util')\n",
	}.writeTo(t, dir)
	n := Of(load(t, dir+"/p")[0], nil)
	expect(t, n.Pip, "leak start scripts/a.py:1 guessed [scripts/a.py]", "pyyaml start ../../lib/shared.py:1 [scripts/a.py]")
	expect(t, n.NPM, "sharp start ../../util.js:1 [scripts/b.js]")
}

func TestNothingOutsideTheSkillIsRead(t *testing.T) {
	outside := t.TempDir()
	files{"private.py": "import private\n", "private.js": "require('private')\n"}.writeTo(t, outside)
	n := files{
		"scripts/a.py":      "from . import link, dir\nfrom ... import private\nfrom .dir import private\n",
		"scripts/b.js":      fmt.Sprintf("require('../../private.js'); require(%q)\n", outside+"/private.js"),
		"scripts/link.py":   "-> " + outside + "/private.py",
		"scripts/dir":       "-> " + outside,
		"requirements.txt":  "-> " + outside + "/private.py",
		"../private.py":     "import private\n",
		"../private.js":     "require('private')\n",
		"scripts/inside.py": "-> ../lib/real.py",
		"lib/real.py":       "import numpy\n",
	}.needs(t)
	expect(t, slices.Concat(n.Pip, n.NPM), "numpy start scripts/inside.py:1 [scripts/inside.py]")
}

func TestSavedFormsGiveTheSameNeeds(t *testing.T) {
	clean := files{
		"SKILL.md":         header + "```bash\npip install a1 \\\n  b1\n```\n",
		"requirements.txt": "numpy\n",
		"package.json":     "{\"dependencies\":\n{\"zod\": \"1\"}}\n",
		"scripts/a.py":     "# /// script\n# dependencies = ['rich']\n# ///\nimport yaml, \\\n  lxml\n",
		"scripts/b.sh":     "if true; then\n  jq .\nfi\n",
	}
	want := clean.needs(t)
	if len(want.Pip) != 6 || len(want.NPM) != 1 || len(want.Programs) != 3 {
		t.Fatalf("got %+v", want)
	}
	saved := files{}
	for name, content := range clean {
		saved[name] = "\ufeff" + strings.NewReplacer("\n", "\r\n", "install ", "install\u00a0").Replace(content)
	}
	if got := saved.needs(t); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestLimitsAreReported(t *testing.T) {
	many, large, chain := files{}, files{}, files{"lib/wide.py": strings.Repeat("import os\n", 50_000)}
	for i := range maxListed + 1 {
		many["scripts/a.py"] += fmt.Sprintf("import m%d\n", i)
	}
	for i := range 21 {
		large[fmt.Sprintf("references/%d.md", i)] = strings.Repeat("a", maxFileSize)
		chain[fmt.Sprintf("scripts/%d.py", i)] = "import lib.wide\n"
	}
	for want, tree := range map[string]files{
		"only 200 of 201 pip packages":               many,
		"more than 200000 imports":                   {"scripts/a.py": "import os" + strings.Repeat(",os", maxFacts)},
		"only the first 16 MiB":                      large,
		"followed for only 1000000 steps":            chain,
		"scripts/a.py was not read: it is larger":    {"scripts/a.py": strings.Repeat("#", maxFileSize+1)},
		"a shell script can have 128 KiB":            {"scripts/a.sh": strings.Repeat("(", 200_000)},
		"package.json was not read whole: it is not": {"package.json": "{"},
	} {
		if n := tree.needs(t); len(n.Incomplete) != 1 || !strings.Contains(n.Incomplete[0], want) {
			t.Errorf("got %q, want %q", n.Incomplete, want)
		}
	}
}

// BenchmarkCatalog reads 2,000 skills, each with two pages and four scripts: about 60 KiB.
func BenchmarkCatalog(b *testing.B) {
	page := strings.Repeat(strings.Repeat("Some words about the `format` of a report, and what to do with it.\n", 8)+"```bash\npip install pandas\npython scripts/a.py in.csv\n```\n", 20)
	python := "import os, helper\nfrom PIL import Image\n" + strings.Repeat("def load(path, size=3):\n    \"\"\"Read it.\"\"\"\n    data = requests.get(f'https://a.io/{path}').json()\n    return [row['x'] for row in data if row]\n", 85)
	tree := files{
		"references/a.md": page, "scripts/a.py": python, "scripts/helper.py": python,
		"scripts/b.ts": "import sharp from 'sharp'\n" + strings.Repeat("export function f(x: string) {\n  return `${x}/y`.split(/,/)\n}\n", 180),
		"scripts/c.sh": strings.Repeat("if [ -n \"$1\" ]; then jq . \"$1\"; fi\n", 60),
	}
	dir := b.TempDir()
	for i := range 2000 {
		tree["SKILL.md"] = fmt.Sprintf("---\nname: s%d\ndescription: A skill.\n---\n%s", i, page)
		tree.writeTo(b, fmt.Sprintf("%s/s%d", dir, i))
	}
	list := load(b, dir)
	for b.Loop() {
		all, err := OfAll(b.Context(), list, func(*skills.Skill) []string { return nil })
		if err != nil || len(all) != 2000 || len(all[1999].Pip) != 2 {
			b.Fatal(err, all[1999])
		}
	}
}
