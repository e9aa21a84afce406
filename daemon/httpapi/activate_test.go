package httpapi_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestActivation(t *testing.T) {
	r := newRig(t, "version: 1\n", "skills/public/alpha/notes.md", "", "skills/public/two/SKILL.md", skillFile("Alpha Two"))
	for message, want := range map[string][2]string{
		"/alpha":                       {"alpha", ""},
		"/alpha my  words\n/beta ":     {"alpha", "my  words\n/beta "},
		"\uFEFF \n/ALPHA\r\n\r\nwords": {"alpha", "words"},
		"/alpha\u3000語":                {"alpha", "語"},
		"/custom/beta words":           {"beta", "words"},
		"/alpha two words":             {"Alpha Two", "words"},
		"/alpha twofold":               {"alpha", "twofold"},
	} {
		got, err := r.Activate(t.Context(), message)
		r.check(err)
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte(skillFile(want[0]))))
		if got.Name != want[0] || got.Rest != want[1] || got.SHA256 != hash || strings.TrimSpace(got.Instructions) != "Instructions." {
			t.Errorf("%q: got %+v", message, got)
		}
		if slices.Contains(got.Resources, "notes.md") != (got.Name == "alpha") {
			t.Errorf("%q: resources %v", message, got.Resources)
		}
	}
	for message, code := range map[string]string{
		"": "not_an_activation", "/": "not_an_activation", "/ alpha": "not_an_activation", "use /alpha": "not_an_activation",
		"/alphas words": "skill_not_found", "/etc/passwd words": "skill_not_found",
	} {
		_, err := r.Activate(t.Context(), message)
		r.wantCode(err, code)
	}
	r.want(r.ask(http.MethodPost, "/v1/activate", `{"message": "/beta x"}`), 200, `"rest":"x"`)
	r.want(r.ask(http.MethodPost, "/v1/activate", `{"mesage": "/beta"}`), 400, "did you mean")
	r.want(r.ask(http.MethodPost, "/v1/activate", `{}`), 400, "message is missing")
	if log := r.audit(); strings.Count(log, `"skill_activate"`) != 8 || strings.Contains(log, "words") {
		t.Errorf("the audit log:\n%s", log)
	}
}

func TestReadingASkillIsRecorded(t *testing.T) {
	r := newRig(t, withCommands)
	r.command("w", "ln -s /mnt/skills/public/alpha/SKILL.md link; echo other > SKILL.md")
	read := func(path string) func() {
		return func() { r.want(r.ask(http.MethodGet, "/v1/workspaces/w/files?path="+path, ""), 200, "") }
	}
	hash := fmt.Sprintf(`"skill":"alpha","skill_sha256":"%x"`, sha256.Sum256([]byte(skillFile("alpha"))))
	before := 0
	for _, c := range []struct {
		name    string
		do      func()
		records int
	}{
		{"list", func() { r.ask(http.MethodGet, "/v1/skills", "") }, 0},
		{"prompt", func() { r.ask(http.MethodGet, "/v1/prompt", "") }, 0},
		{"script", read("/mnt/skills/public/alpha/scripts/bash.sh"), 0},
		{"namesake", read("SKILL.md"), 0},
		{"get", func() { r.ask(http.MethodGet, "/v1/skills/alpha", "") }, 1},
		{"show", func() { r.check(r.Command("skills", "show", "alpha").Run()) }, 1},
		{"file", read("/mnt/skills/public/alpha/SKILL.md"), 1},
		{"link", read("link"), 1},
		{"--dir", func() {
			mcp := r.Command("mcp", "--dir", "skills")
			session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: mcp}, nil)
			r.check(err)
			defer session.Close()
			_, err = session.CallTool(t.Context(), &sdk.CallToolParams{Name: "read_file", Arguments: map[string]any{"path": "public/alpha/SKILL.md"}})
			r.check(err)
		}, 1},
	} {
		c.do()
		log := r.audit("--event", "skill_read")
		after := strings.Count(log, "\n")
		if after-before != c.records || strings.Count(log, hash) != after {
			t.Errorf("%s: want %d more than %d records, got:\n%s", c.name, c.records, before, log)
		}
		before = after
	}
}
