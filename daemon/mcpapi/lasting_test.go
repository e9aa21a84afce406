package mcpapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/client"
	"skilld/internal/testdaemon"
)

type runResult struct {
	client.Result
	Handle string
}

func (a agent) run(tool string, arguments args) (result runResult) {
	a.Helper()
	texts, _ := a.call(tool, arguments)
	if err := json.Unmarshal([]byte(texts[0]), &result); err != nil {
		a.Fatal(texts)
	}
	return result
}

// until gathers a run's stdout until it ends in a text.
func (a agent) until(result runResult, end string) (stdout string) {
	a.Helper()
	for stdout = result.Stdout; !strings.HasSuffix(stdout, end); stdout += result.Stdout {
		if result.Status != "running" {
			a.Fatalf("got %.200q, and %+v", stdout, result)
		}
		result = a.run("wait", args{"handle": result.Handle, "wait": 0.05})
	}
	return stdout
}

// reach connects in one of the ways. All but "alone" need the daemon to run.
func reach(t *testing.T, host *testdaemon.Daemon, way string) agent {
	t.Helper()
	var transport mcp.Transport
	switch way {
	case "alone":
		return connect(t, host)
	case "socket":
		transport = &mcp.CommandTransport{Command: exec.Command(testdaemon.Binary(t), "mcp", "--socket", host.Socket)}
	default:
		dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", host.Socket) }
		transport = &mcp.StreamableClientTransport{
			Endpoint:   "http://localhost/mcp" + map[string]string{"stateless": "?workspace=chat"}[way],
			HTTPClient: &http.Client{Transport: &http.Transport{DialContext: dial}},
		}
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return agent{T: t, ClientSession: session, host: host}
}

func eachWay(t *testing.T, config string, test func(a agent, way string)) {
	t.Parallel()
	for _, way := range []string{"alone", "socket", "http", "stateless"} {
		t.Run(way, func(t *testing.T) {
			host := newHost(t, config)
			if way != "alone" {
				host.Start()
			}
			test(reach(t, host, way), way)
		})
	}
}

func (a agent) audited(text string) int {
	log, _ := os.ReadFile(filepath.Join(a.host.Dir, "state/audit/audit.jsonl"))
	return strings.Count(string(log), text)
}

func (a agent) describes(tool, text string) bool {
	for listed, err := range a.Tools(a.Context(), nil) {
		if err == nil && listed.Name == tool {
			return strings.Contains(listed.Description, text)
		}
	}
	return false
}

func TestALongRunGivesAHandle(t *testing.T) {
	eachWay(t, "commands: true\nlimits: {output: 64KiB}", func(a agent, way string) {
		if !a.describes("execute", "Each call gets a fresh sandbox") {
			a.Error("the description promises a session")
		}
		// The run reads its stdin, which HTTP spools, after its call is over.
		first := a.run("execute", args{
			"command": "echo one; until [ -e go ]; do sleep 0.02; done; wc -c; touch ../outputs/made; exit 3", "stdin": strings.Repeat("x", 300_000), "wait": 0,
		})
		if got := a.until(first, "one\n"); got != "one\n" {
			a.Errorf("got %q", got)
		}
		a.call("write_file", args{"path": "go", "content": ""})
		for range 2 {
			if got := a.run("wait", args{"handle": first.Handle}); got.Stdout != "300000\n" || got.ExitCode != 3 || len(got.Files) != 1 || got.Handle != "" {
				a.Errorf("got %+v", got)
			}
		}
		a.want("wait", args{"handle": "job-none"}, true, "[handle_not_found]")

		// The operator's limit bounds what is saved, with and without a handle.
		for _, wait := range []int{0, 45} {
			got := a.run("execute", args{"command": "seq 100000", "wait": wait})
			if got.Handle != "" {
				got = a.run("wait", args{"handle": got.Handle})
			}
			saved := strings.Join(a.pages(savedFile.FindString(got.Hint), "text"), "")
			if len(got.Stdout) > 17_000 || !got.Truncated || len(saved) != 64<<10 || !strings.HasSuffix(saved, "\n100000\n") {
				a.Errorf("got %d bytes, and %d saved", len(got.Stdout), len(saved))
			}
		}

		sleeper := func() runResult {
			result := a.run("execute", args{"command": "echo up; sleep 100", "wait": 0})
			a.until(result, "up\n")
			return result
		}
		a.want("wait", args{"handle": sleeper().Handle, "cancel": true}, true, `"status":"canceled"`)
		a.host.Eventually("the run's end", func() bool { return a.audited(`"status":"canceled"`) == 1 })
		last := sleeper().Handle
		if a.Close(); way != "alone" {
			a = reach(a.T, a.host, way)
			a.want("wait", args{"handle": last, "wait": 0}, false, `"status":"running"`)
			a.want("wait", args{"handle": last, "cancel": true}, true, `"status":"canceled"`)
		}
		a.host.Eventually("the run to end", func() bool { return a.audited(`"status":"canceled"`) == 2 })
	})
}

func TestAConnectionHasASession(t *testing.T) {
	eachWay(t, "commands: true\nsessions: {max: 1}", func(a agent, way string) {
		if !a.describes("execute", "Calls share a session") || a.audited("run_start") != 0 {
			a.Error("the description has no session, or one is open before it is needed")
		}
		a.run("execute", args{"command": "mkdir sub; cd sub; export A=1; sleep 100 & export P=$!"})
		a.want("execute", args{"command": "kill -0 $P && echo $A ${PWD##*/}"}, false, `"stdout":"1 sub\n"`)
		if got := a.run("execute", args{"command": "echo $A ${PWD##*/}", "limits": args{"pids": 50}}); got.Stdout != "sub\n" || !strings.Contains(got.Hint, "outside the session") {
			a.Errorf("with its own limits: %+v", got)
		}
		if way == "alone" {
			return
		}
		other := reach(a.T, a.host, "http")
		other.want("execute", args{"command": "true"}, false, "[session_limit]")

		sessions := func() []client.Session {
			list, err := a.host.Sessions(a.Context())
			if err != nil {
				a.Fatal(err)
			}
			return list.Sessions
		}
		end := func() {
			if err := a.host.EndSession(a.Context(), sessions()[0].ID); err != nil {
				a.Fatal(err)
			}
		}
		end()
		a.want("execute", args{"command": "touch misplaced"}, true, `on request. It was in "/mnt/user-data/workspace/sub"`)
		a.want("execute", args{"command": "export A=2; ls"}, false, `"stdout":"sub\n"`)
		end()
		if got := a.run("execute", args{"command": "echo $A; export A=3"}); got.Stdout != "\n" || !strings.Contains(got.Hint, "variables: it was ended on request") {
			a.Errorf("after its end: %+v", got)
		}
		if got := a.run("execute", args{"command": "echo $A"}); got.Stdout != "3\n" || got.Hint != "" {
			a.Errorf("in the new one: %+v", got)
		}
		if way != "stateless" {
			a.Close()
			a.host.Eventually("the session and its workspace to go", func() bool {
				left, _ := filepath.Glob(a.host.Dir + "/state/workspaces/named/*/*/user-data/workspace/sub")
				return len(left) == 0 && len(sessions()) == 0
			})
		}
	})
}

func TestFileToolsAndASessionShareDir(t *testing.T) {
	host := newHost(t, "commands: true\nsessions: {max: 1}")
	host.Write("project/sub/run.sh", "echo old\n")
	host.Write("project/notes.txt", "<0>\r\n<1>\r\n<2>\r\n<3>\r\n")
	host.Write("project/utf16.txt", "\xff\xfea\x00")
	host.Write("project/many.csv", strings.Repeat("row\n", 2000))
	a := connect(t, host, "--dir", "project")
	a.want("execute", args{"command": "cd sub; chmod 750 run.sh; ./run.sh"}, false, `"stdout":"old\n"`)
	a.want("edit_file", args{"path": "sub/run.sh", "old_text": "old", "new_text": "new"}, false, `"replaced":1`)
	a.want("execute", args{"command": "./run.sh >out; stat -c %a run.sh"}, false, `"stdout":"750\n"`)
	var edits sync.WaitGroup
	for i := range 4 {
		edits.Go(func() {
			a.want("edit_file", args{"path": "notes.txt", "old_text": fmt.Sprintf("<%d>\n", i), "new_text": fmt.Sprintf("Line %d.\n", i)}, false, "")
		})
	}
	edits.Wait()
	for name, want := range map[string]string{"sub/out": "new\n", "notes.txt": "Line 0.\r\nLine 1.\r\nLine 2.\r\nLine 3.\r\n"} {
		if got, err := os.ReadFile(filepath.Join(host.Dir, "project", name)); string(got) != want {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
	edit := func(path, old string) args { return args{"path": path, "old_text": old, "new_text": "x"} }
	a.want("edit_file", edit("notes.txt", "Line"), true, "lines 1 and 2")
	a.want("edit_file", edit("utf16.txt", "a"), true, "[not_text]")
	a.want("edit_file", edit("absent", "a"), true, "not_found]")
	a.want("edit_file", edit("/mnt/skills/public/demo/SKILL.md", "name:"), true, "[read_only]")

	a.want("grep", args{"pattern": `line [2]\.$`, "ignore_case": true}, false, `{"matches":[{"path":"/mnt/user-data/workspace/notes.txt","line":3,"text":"Line 2."}]}`)
	a.want("grep", args{"pattern": "n.w", "literal": true}, false, `{"matches":[]}`)
	a.want("grep", args{"pattern": "new", "include": "*.txt"}, false, `{"matches":[]}`)
	a.want("grep", args{"pattern": "row"}, false, "next_offset")
	a.want("grep", args{"pattern": "row", "offset": 999}, false, `"line":1000,"text":"row"}],"hint":"The search stopped early`)
	a.want("grep", args{"pattern": "("}, true, "[invalid_pattern]")
}

func TestAHandleOutlastsACanceledWaitAndTheDaemon(t *testing.T) {
	host := newHost(t, "commands: true\nsessions: {max: 2}\nlimits: {timeout: 1h}")
	host.Start()
	inFront, a := reach(t, host, "socket"), reach(t, host, "http")
	inFront.run("execute", args{"command": "export A=1"})
	first := a.run("execute", args{"command": "echo up; sleep 3000", "wait": 0})
	a.until(first, "up\n")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := a.CallTool(ctx, &mcp.CallToolParams{Name: "wait", Arguments: args{"handle": first.Handle}}); err == nil {
		t.Error("the call did not wait")
	}
	a.want("wait", args{"handle": first.Handle, "wait": 0.2}, false, `"status":"running"`)

	second := inFront.run("execute", args{"command": "echo up; sleep 3000", "wait": 0})
	inFront.until(second, "up\n")

	_ = host.Process.Signal(syscall.SIGTERM)
	if code := host.Wait(); code != 0 {
		t.Errorf("the daemon exited with %d", code)
	}
	host.Start()
	inFront.want("execute", args{"command": "echo $A"}, false, "the daemon was restarted")
	inFront.want("wait", args{"handle": first.Handle}, true, `"status":"interrupted","exit_code":137,"stdout":"up\n"`)
	inFront.want("wait", args{"handle": second.Handle}, true, `"status":"interrupted"`)
}

func TestALongRunOutlivesItsConnectionAndAShortOneIsNotStored(t *testing.T) {
	host := newHost(t, "commands: true\nsessions: {max: 4}")
	host.Start()
	for i, way := range []string{"socket", "http"} {
		a := reach(t, host, way)
		a.run("execute", args{"command": "export A=kept"})
		first := a.run("execute", args{"command": "echo $A; until [ -e go ]; do sleep 0.02; done; echo done | tee ../outputs/made", "wait": 0.2})
		a.Close()
		if _, err := host.WriteFile(t.Context(), first.Workspace, "go", strings.NewReader("")); err != nil {
			t.Fatal(err)
		}
		got := reach(t, host, way).run("wait", args{"handle": first.Handle})
		if got.Stdout != "kept\ndone\n" || got.Status != client.StatusOK || len(got.Files) != 1 || !strings.Contains(got.Hint, first.Workspace) {
			t.Errorf("%s: got %+v", way, got)
		}
		if list, err := host.Runs(t.Context()); err != nil || len(list.Runs) != i+1 {
			t.Errorf("%s: the stored runs are %+v, %v", way, list, err)
		}
	}
}
