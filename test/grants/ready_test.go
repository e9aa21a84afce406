package grants

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/client"
	"skilld/internal/testdaemon"
	"skilld/internal/testindex"
)

func (s *site) readiness(skill string) *client.Readiness {
	s.t.Helper()
	var shown client.SkillDetail
	if err := json.Unmarshal([]byte(s.cli(0, "skills", "show", "--json", skill)), &shown); err != nil || shown.Readiness == nil {
		s.t.Fatalf("%s has no readiness: %v", skill, err)
	}
	return shown.Readiness
}

// What readiness says of each script is what a run of it shows.
func TestReadinessAgreesWithRuns(t *testing.T) {
	t.Parallel()
	s, index := newSite(t), testindex.New(t)
	s.configure(index.Config(""))
	s.skill("public/mixed", map[string]string{
		"scripts/plain.py":    "import json, xml.dom.minidom",
		"scripts/helper.py":   "import alpha",
		"scripts/indirect.py": "import helper",
		"scripts/lazy.py":     "def f():\n    import absent_later\ntry:\n    import absent_optional\nexcept ImportError:\n    pass\n",
		"scripts/node.mjs":    "import gamma from 'gamma'",
		"scripts/block.py":    "# /// script\n# dependencies = ['beta']\n# ///\nimport beta",
		"scripts/borrower.py": "import beta",
	})
	check := func(want string) *client.Readiness {
		t.Helper()
		r := s.readiness("mixed")
		var stopped []string
		for _, script := range r.Scripts {
			if result := s.run("", "mixed", script.Path); script.Starts != (result.Status == client.StatusOK) {
				t.Errorf("%+v, but the run: %s %s", script, result.Status, result.Stderr)
			}
			if !script.Starts {
				stopped = append(stopped, fmt.Sprint(strings.TrimPrefix(script.Path, "scripts/"), script.Lacks))
			}
		}
		if got := strings.Join(stopped, " "); got != want || r.Ready != (want == "") {
			t.Errorf("ready is %t, and these do not start: %s; want %s", r.Ready, got, want)
		}
		return r
	}
	r := check("block.py[beta] borrower.py[beta] helper.py[alpha] indirect.py[alpha] node.mjs[gamma]")
	s.lacks(r.Config, "alpha", "gamma") // both are guesses
	s.contains(s.cli(0, "skills", "show", "mixed"), "2 of 7 scripts start", "scripts/indirect.py (lacks alpha)", "absent-later (scripts/lazy.py:2)")

	// One script's inline metadata gives another nothing.
	s.configure(index.Config("") + "skills: {mixed: {packages: {pip: [alpha], npm: [gamma]}}}")
	s.cli(0, "images", "prepare")
	s.contains(s.cli(0, "skills", "list", "--ready"), "no (6 of 7 start)")
	if err := os.Remove(s.Dir + "/skills/public/mixed/scripts/borrower.py"); err != nil {
		t.Fatal(err)
	}
	if later := check("").Later; len(later) != 2 || later[0].Optional || !later[1].Optional {
		t.Errorf("later: %+v", later)
	}
}

func TestReadinessRunsNoneOfTheSkill(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const trace = "open('/out/ran', 'w')\n"
	s.Write("out/lib/outer/__init__.py", trace)
	s.Write("out/lib/outer/inner.py", trace)
	s.configure("mounts: [{host_path: out, container_path: /out, read_only: false}]\nenv: {PYTHONPATH: '/mnt/skills/public/eager:/out/lib'}")
	s.skill("public/eager", map[string]string{"sitecustomize.py": trace, "scripts/x.py": trace + "import outer.inner"})
	if err := os.Chmod(s.Dir+"/out", 0o777); err != nil {
		t.Fatal(err)
	}
	if r := s.readiness("eager"); !r.Ready {
		t.Errorf("%+v", r)
	}
	if _, err := os.Stat(s.Dir + "/out/ran"); err == nil {
		t.Error("the check ran code of the skill or of a package")
	}
	s.wantOutput(s.run("", "eager", "x"), "")
	if _, err := os.Stat(s.Dir + "/out/ran"); err != nil {
		t.Errorf("a run leaves no trace either: %v", err)
	}
}

func TestListsCacheReadiness(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Write("lib/provided.py", "")
	s.configure("mounts: [{host_path: lib, container_path: /opt/lib}]\nenv: {PYTHONPATH: /opt/lib}")
	s.skill("public/a", map[string]string{"scripts/x.py": "import provided"})
	s.skill("public/b", map[string]string{"scripts/x.py": "import absent_module"})
	s.Start()
	c := client.New(s.Socket)
	defer c.Close()
	want := func(want string) {
		t.Helper()
		list, err := c.SkillsWithReadiness(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(list.Skills[0].Readiness.Ready, list.Skills[1].Readiness.Ready); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	want("true false")
	s.lacks(s.Get("/v1/skills?unknown=1"), "readiness")

	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: exec.Command(testdaemon.Binary(t), "mcp", "--socket", s.Socket)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	listed, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "list_skills"})
	if err != nil {
		t.Fatal(err)
	}
	s.contains(listed.Content[0].(*mcp.TextContent).Text, `"not_ready":"0 of 1 scripts start; it lacks absent-module"`)

	// Only a sandbox could see this change, and a list makes none. A skill's own change shows at once.
	if err := os.Remove(s.Dir + "/lib/provided.py"); err != nil {
		t.Fatal(err)
	}
	s.Write("skills/public/b/scripts/x.py", "import json")
	want("true true")
	if r, err := c.Readiness(t.Context(), "a"); err != nil || r.Ready {
		t.Errorf("one skill's readiness is not fresh: %+v, %v", r, err)
	}
	want("false true")
}
