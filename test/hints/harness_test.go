package hints

import (
	"archive/tar"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"skilld/client"
	"skilld/internal/testdaemon"
	"skilld/internal/testindex"
)

// row is one run and its whole hint, in which … stands for any text.
type row struct {
	request client.Request
	status  string
	hint    string
}

const none = ""

func fails(command, hint string) row {
	return row{client.Request{Command: command}, client.StatusFailed, hint}
}

func succeeds(command, hint string) row {
	return row{client.Request{Command: command}, client.StatusOK, hint}
}

func script(skill, name, hint string, args ...string) row {
	return row{client.Request{Skill: skill, Script: name, Args: args}, client.StatusFailed, hint}
}

// recorded replays what a program that CI lacks has printed in a sandbox, and its exit status.
func recorded(code int, stderr, hint string) row {
	r := fails(fmt.Sprintf("cat >&2; exit %d", code), hint)
	if r.request.Stdin = stderr + "\n"; code == 0 {
		r.status = client.StatusOK
	}
	return r
}

func (r row) in(skill string) row { r.request.Skill = skill; return r }
func (r row) detecting() row      { r.request.DetectSkill = true; return r }

func (r row) limited(limits client.Limits, status string) row {
	r.request.Limits, r.status = limits, status
	return r
}

var files = map[string]string{
	"skills/public/gif/SKILL.md":             testdaemon.SkillFile("gif"),
	"skills/public/gif/README.md":            "",
	"skills/public/gif/core/frames.py":       "",
	"skills/public/gif/assets/font.txt":      "",
	"skills/public/gif/scripts/make.py":      "",
	"skills/public/gif/scripts/palette.py":   "",
	"skills/public/gif/scripts/slides.js":    "",
	"skills/public/gif/scripts/tool.sh":      "cat \"$1\"",
	"skills/public/gif/scripts/font.py":      "open('assets/font.txt')",
	"skills/public/gif/scripts/beside.py":    "import os; os.chdir(os.path.dirname(__file__)); open('cache.json', 'w')",
	"skills/public/gif/scripts/shared.py":    "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/../../lib')\nimport house_style",
	"skills/public/gif/scripts/shared.js":    "require('../../lib/house-style')",
	"skills/public/gif/scripts/snoop.py":     "import sys\nsys.path\n__import__(sys.argv[1])",
	"skills/public/gif/scripts/online.sh":    "curl -sS https://api.invalid/",
	"skills/public/gif/scripts/server.py":    "import subprocess; subprocess.Popen(['sleep', '60'])",
	"skills/public/lib/house_style.py":       "",
	"skills/public/lib/house-style.js":       "",
	"skills/public/office/SKILL.md":          testdaemon.SkillFile("office"),
	"skills/public/office/requirements.txt":  "alpha",
	"skills/public/office/package.json":      `{"dependencies": {"gamma": "*"}}`,
	"skills/public/office/scripts/x.py":      "",
	"skills/public/unready/SKILL.md":         testdaemon.SkillFile("unready"),
	"skills/public/unready/requirements.txt": "chart-kit>=2",
	"skills/public/unready/scripts/chart.py": "import chart_kit",
	"skills/public/unready/scripts/asks.py":  "try:\n    import chart_kit\nexcept ImportError:\n    raise SystemExit('Run pip install chart-kit first.')",
	"skills/public/unready/scripts/bug.py":   "1 / 0",
	"skills/public/api/SKILL.md":             testdaemon.SkillFile("api"),
	"skills/public/api/scripts/direct.py":    "import socket; socket.create_connection(('other.invalid', 5432))",
	"skills/public/needy/SKILL.md":           testdaemon.SkillFile("needy", "required-secrets: [NEEDY_KEY]"),
	"skills/public/needy/scripts/key.py":     "import os; os.environ['NEEDY_KEY']",
	"skills/public/needy/scripts/other.sh":   "no-such-tool",
	"skills/public/needy/scripts/bug.py":     "1 / 0",
	"skills/public/video/SKILL.md":           testdaemon.SkillFile("video"),
	"skills/public/hidden/SKILL.md":          testdaemon.SkillFile("hidden"),
	"skills/public/hidden/private.py":        "",
	"skills/public/hidden/scripts/hush.py":   "",
	"skills/extensions_config.json":          `{"skills": {"hidden": {"enabled": false}}}`,
	"reports/q1.txt":                         "",
	"token":                                  "Hush-4f9a-17",
}

const config = `backend: native
commands: true
mounts: [{host_path: reports, container_path: /reports}]
skills:
  api: {network: {allow: [granted.invalid]}, secrets: {API_TOKEN: {file: token}}, mounts: [{host_path: reports, container_path: /api-data}]}
  video: {image: video-tools, commands: true, mounts: [{host_path: reports, container_path: /footage}]}
`

// rootFS returns an image with empty files, which hints look at and nothing runs.
func rootFS(t *testing.T, names ...string) string {
	root := fstest.MapFS{}
	for _, name := range names {
		root[name] = &fstest.MapFile{Mode: 0o755}
	}
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	if err := errors.Join(w.AddFS(root), w.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.String()
}

func TestHints(t *testing.T) {
	d := testdaemon.New(t, files)
	d.Write("skilld.yaml", config+testindex.New(t).Config(""))
	d.Write("video.tar", rootFS(t, "usr/bin/video-tool", "usr/bin/python3", "usr/lib/python3/dist-packages/video_kit.py"))
	for _, args := range [][]string{{"images", "prepare", "office"}, {"images", "import", d.Dir + "/video.tar", "video-tools"}} {
		if out, err := d.Command(args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", args, err, out)
		}
	}
	d.Start()
	for kind, rows := range table {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			for _, r := range rows {
				result, err := d.Execute(t.Context(), r.request)
				if err != nil {
					t.Fatalf("%+v: %v", r.request, err)
				}
				want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(r.hint), "…", ".*") + "$")
				if result.Status != r.status || !want.MatchString(result.Hint) {
					t.Errorf("%s %s%s\n got %s: %s\nwant %s: %s\n%s", r.request.Skill, r.request.Script, r.request.Command, result.Status, result.Hint, r.status, r.hint, result.Stderr)
				}
			}
		})
	}
}
