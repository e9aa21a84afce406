package httpapi_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"skilld/client"
)

func TestProfiles(t *testing.T) {
	r := newRig(t, withCommands+fmt.Sprintf(`
mounts: [{host_path: ., container_path: /host}]
profiles:
  me: {uids: [%d]}
  narrow: {token_file: narrow.token, use: ["al*"], limits: {timeout: 5s}}
  blind: {token_file: blind.token, use: []}
`, os.Getuid()), "narrow.token", "narrow-secret\n", "blind.token", "blind-secret\n")
	narrow, blind := client.New(r.Socket, client.WithToken("narrow-secret")), client.New(r.Socket, client.WithToken("blind-secret"))
	defer narrow.Close()
	defer blind.Close()

	for c, want := range map[*client.Client][]string{r.Client: {"alpha", "beta"}, narrow: {"alpha"}, blind: nil} {
		list, err := c.Skills(t.Context())
		r.check(err)
		// Nor do hidden skills, tokens or workspaces show through an operator's mount.
		result, err := c.Execute(t.Context(), client.Request{Command: `cat /mnt/skills/*/*/SKILL.md /host/skills/*/*/SKILL.md /host/*.token; ls -A /host/state; ls /mnt/skills >/dev/null`})
		r.check(err)
		if len(list.Skills) != len(want) || strings.Count(result.Stdout, "name: ") != 2*len(want) || result.ExitCode != 0 ||
			strings.Contains(result.Stdout, "secret") || strings.Contains(result.Stdout, "workspaces") {
			t.Errorf("want %v; the API has %v, and the sandbox %+v", want, list.Skills, result)
		}
	}
	_, err := narrow.Skill(t.Context(), "beta")
	r.wantCode(err, "skill_not_found")
	_, err = narrow.ReadFile(t.Context(), "w", "/mnt/skills/custom/beta/SKILL.md")
	r.wantCode(err, "file_not_found")
	_, err = narrow.Execute(t.Context(), client.Request{Command: "true", Limits: client.Limits{Timeout: "6s"}})
	r.wantCode(err, "limit_exceeded")

	r.command("shared-name", "echo mine >f")
	_, err = narrow.ReadFile(t.Context(), "shared-name", "f")
	r.wantCode(err, "file_not_found")
	ephemeral := r.command("", "echo mine >../outputs/f")
	_, err = narrow.ReadFile(t.Context(), ephemeral.ID, ephemeral.Files[0].Path)
	r.wantCode(err, "workspace_not_found")

	// A wrong token does not fall back to the uid.
	r.want(r.ask("GET", "/v1/skills", "", "Authorization", "Bearer wrong"), 401, "invalid_token")
	r.want(r.ask("GET", "/v1/skills", "", "Authorization", "Basic eDp5"), 401, "invalid_token")
	if log := r.audit() + r.Log(); strings.Contains(log, "-secret") || !strings.Contains(log, `"profile":"narrow"`) {
		t.Errorf("the logs have a token, or lack the caller:\n%s", log)
	}
}

func TestUnknownCallerIsRefused(t *testing.T) {
	r := newRig(t, fmt.Sprintf("version: 1\nprofiles: {other: {uids: [%d]}}\n", os.Getuid()+1))
	r.want(r.ask("GET", "/v1/skills", ""), 401, "unknown_caller")
	r.want(r.ask("POST", "/v1/execute", `{"skill": "alpha", "script": "bash"}`), 401, "unknown_caller")
	r.want(r.ask("GET", "/v1/health", ""), 200, `"ok"`)
}

func TestHostPathsStayInTheLog(t *testing.T) {
	r := newRig(t, withCommands+"mounts: [{host_path: data, container_path: /data}]\n", "data/f", "")
	r.check(os.RemoveAll(r.Dir + "/data"))
	r.want(r.ask("POST", "/v1/execute", `{"command": "true"}`), 503, "invalid_mount")
	r.WaitForLog(r.Dir + "/data")
}
