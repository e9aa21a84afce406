package tools

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"skilld/skills"
)

func listing(tools ...string) Allowed {
	return Of(&skills.Skill{AllowedTools: tools, ContainerDir: "/s/p/skills/x", Plugin: "/s/p"})
}

func TestCheck(t *testing.T) {
	allowed := listing("Read", "bash(git:*)", "Bash(gh issue *)", "Bash(npm test)", "Bash(make * --dry-run)", "Bash(curl https://a.example/:*)",
		`Bash("{baseDir}/scan.sh":*)`, "Bash(${CLAUDE_PLUGIN_ROOT}/bin/*)")
	for command, refusal := range map[string]string{
		"git": "",
		`cd /tmp && 'git' log "$REV" | git apply; (gh issue list)`: "",
		"if git diff --quiet; then npm test; fi 2>&1 >/dev/null":   "",
		"git commit -m \"$(git log -1)\" <<'E'\n$(id)\nE":          "",
		"make a b --dry-run":                   "",
		"curl https://a.example/x":             "",
		"/s/p/skills/x/scan.sh -v; /s/p/bin/t": "",
		"gitk":                                 `not "gitk"`,
		"./git":                                `not "./git"`,
		"gh pr list":                           `not "gh pr list"`,
		"gh $SUB":                              `not "gh $SUB"`,
		"'gh issue' list":                      `not "'gh issue' list"`,
		"npm test -- x":                        `not "npm test -- x"`,
		"curl https://a.example.org":           `not "curl`,
		"git log; id":                          `not "id"`,
		"git log & id":                         `not "id"`,
		"git log | sh":                         `not "sh"`,
		`git log "$(id)"`:                      `not "id"`,
		"git log <<<$(id)":                     `not "id"`,
		"git log > f":                          "neither Write nor Edit",
		"git log >& '$(id)'":                   ">&",
		"git log <<E\n$(id)\nE":                "here-document",
		"git log `id`":                         "substitution",
		"PATH=. git log":                       "assignment",
		"git log {PATH}>/dev/null":             "assignment",
		"git log {a['$(id)']}>/dev/null":       "assignment",
		"git log {a\\\n['$(id)']}\\\n<&0":      "assignment",
		`git log {a["X"]}<<<x`:                 "assignment",
		`git log '{a[0]}' {a,b}/[x]* 2>&1`:     "",
		"<&-id git log":                        "<&",
		">&-1 git log":                         ">&",
		"git log <&- 3>&2- >&3":                "",
		"99999999999<f git log":                "too large",
		"git log $\\\n{a['$(id)']}":            "continuation",
		"git log ${X@P}":                       "expansion",
		"git log $((X))":                       "arithmetic",
		"for PATH in .; do git; done":          "loop",
		"git log #\rid":                        "carriage return",
		"git log '":                            "cannot read",
	} {
		if err := allowed.Check(command); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%q: got %v, want %q", command, err, refusal)
		}
	}
}

func TestWhatEachListLeaves(t *testing.T) {
	for name, c := range map[string]struct {
		Allowed
		command, writes bool
	}{
		"no list":          {listing(), true, true},
		"a shell":          {listing("Read", "Bash"), true, true},
		"any command":      {listing("Bash(*)"), true, true},
		"a pattern, Write": {listing("Bash(echo:*)", "Write"), true, true},
		"a pattern":        {listing("Bash(echo:*)"), false, true},
		"Edit":             {listing("Edit(docs/**)"), false, true},
		"readers":          {listing("Read", "Grep", "BashOutput"), false, false},
		"an empty list":    {listing([]string{}...), false, false},
		"a malformed list": {Of(&skills.Skill{Extra: map[string]any{"allowed-tools": 7}}), false, false},
	} {
		if err := c.Check("echo hi > f"); (err == nil) != c.command || c.Writes() != c.writes {
			t.Errorf("%s: command: %v; writes: %t", name, err, c.Writes())
		}
	}
}

func TestBashStartsNothingElseForAnAllowedCommand(t *testing.T) {
	pieces := []string{
		" ", " ", " x", "ok ", "ok ", "no", " no ", ";", "\n", "|", "&&", "&", "(", ")", "{ ", "; }", "$(", "$(ok)", "`", "'", `"`, `\`, "\\\n", "#", "$", "$'", `\'`,
		"$X", "${X}", "${X", "@P}", "[X]}", ":X}", "$[X]", "$((", "))", "<(", "<<E", "<<-E", "<<'E'", "\nE", "\n\tE", "\nE\n", "<<<", ">&", "2>&1", "<", "!", "=", "$(no)", "'$(no)'", "\t", "time ",
		"{a[", "{a['$(no)']}", "]}", "<&0", "<&-", ">&-",
	}
	dir, random := t.TempDir(), rand.New(rand.NewPCG(13, 6))
	var script strings.Builder
	var commands []string
	for allowed := listing("Bash(ok:*)"); len(commands) < 1500; {
		command := "ok "
		for range 2 + random.IntN(8) {
			command += pieces[random.IntN(len(pieces))]
		}
		if strings.Contains(command, "no") && allowed.Check(command) == nil {
			fmt.Fprintf(&script, "(N=%d; eval '%s'; wait)\n", len(commands), strings.ReplaceAll(command, "'", `'\''`))
			commands = append(commands, command)
		}
	}
	const prelude = "X='a[$(no)]' PATH=/none; ok() { :; }; command_not_found_handle() { echo $N >>started; }\n"
	if err := os.WriteFile(filepath.Join(dir, "all.sh"), []byte(prelude+script.String()+"N=-1; no\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	bash := exec.CommandContext(ctx, "bash", "all.sh")
	bash.Dir = dir
	_ = bash.Run()
	started, _ := os.ReadFile(filepath.Join(dir, "started"))
	if !strings.HasSuffix(string(started), "-1\n") {
		t.Fatalf("bash did not reach the end: %q", started)
	}
	for i, command := range commands {
		if strings.Contains("\n"+string(started), fmt.Sprintf("\n%d\n", i)) {
			t.Errorf("bash started something else for %q", command)
		}
	}
}
