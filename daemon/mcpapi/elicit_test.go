package mcpapi_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/internal/testdaemon"
)

// withUser connects a client whose user allows only what names "yes".
func withUser(t *testing.T, way, config string) agent {
	testdaemon.NeedFUSE(t)
	host := newHost(t, "commands: true\npermissions: [{operations: [write], paths: [/**/*.md], mode: interrupt}]\n"+config)
	var transport mcp.Transport = &mcp.CommandTransport{Command: host.Command("mcp")}
	if way != "alone" {
		host.Start()
		dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", host.Socket) }
		transport = &mcp.StreamableClientTransport{
			Endpoint:   "http://localhost/mcp" + map[string]string{"stateless": "?workspace=chat"}[way],
			HTTPClient: &http.Client{Transport: &http.Transport{DialContext: dial}},
		}
	}
	user := func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		if strings.HasSuffix(request.Params.Message, `yes.md"?`) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"decision": "allow"}}, nil
		}
		return &mcp.ElicitResult{Action: "decline"}, nil
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{ElicitationHandler: user}).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return agent{T: t, ClientSession: session, host: host}
}

func TestClientsUserApproves(t *testing.T) {
	t.Parallel()
	for way, more := range map[string]string{"alone": "", "http": "sessions: {max: 1}", "stateless": ""} {
		t.Run(way, func(t *testing.T) {
			a := withUser(t, way, "approvals: {elicit: true}\n"+more)
			result := a.run("execute", args{"command": "echo >>count; echo 1 >yes.md; echo 2 >no.md; ls; wc -l <count"})
			if result.Stdout != "count\nyes.md\n1\n" || len(result.Denials) != 1 {
				t.Errorf("%+v", result)
			}
			a.want("write_file", args{"path": "no.md", "content": "x"}, true, "an approver denied it")
			a.want("write_file", args{"path": "yes.md", "content": "x"}, false, "yes.md")
			a.want("edit_file", args{"path": "yes.md", "old_text": "x", "new_text": "y"}, false, "yes.md")
			if got := a.audited(`"via":"elicitation"`); got != 5 {
				t.Errorf("%d decisions of the user's are recorded", got)
			}
		})
	}
}

func TestClientsUserIsNoApproverByDefault(t *testing.T) {
	a := withUser(t, "alone", "")
	a.want("execute", args{"command": "echo >yes.md"}, true, "there is no approver to ask")
	a.want("write_file", args{"path": "yes.md", "content": "x"}, true, "there is no approver to ask")
}

func TestTaskAsksForInput(t *testing.T) {
	process := newHost(t, "commands: true\napprovals: {elicit: true}\npermissions: [{operations: [write], paths: [/**/*.md], mode: interrupt}]").Command("mcp")
	testdaemon.NeedFUSE(t)
	in, _ := process.StdinPipe()
	out, _ := process.StdoutPipe()
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	defer process.Wait() //nolint:errcheck // it ends with its input
	defer in.Close()
	type result struct {
		TaskID, Status string
		InputRequests  map[string]any
	}
	answers := json.NewDecoder(out)
	// Each request allows what the last result asked for.
	next := func(method string, params args, last result) result {
		responses := args{}
		for id := range last.InputRequests {
			responses[id] = args{"action": "accept", "content": args{"decision": "allow"}}
		}
		params["inputResponses"], params["_meta"] = responses, args{
			"io.modelcontextprotocol/protocolVersion":    "2026-07-28",
			"io.modelcontextprotocol/clientCapabilities": args{"elicitation": args{}, "extensions": args{"io.modelcontextprotocol/tasks": args{}}},
		}
		var answer struct {
			Result result
			Error  any
		}
		_ = json.NewEncoder(in).Encode(args{"jsonrpc": "2.0", "id": rand.Text(), "method": method, "params": params})
		if err := answers.Decode(&answer); err != nil || answer.Error != nil {
			t.Fatal(err, answer.Error)
		}
		return answer.Result
	}
	last := next("tools/call", args{"name": "execute", "arguments": args{"command": "until [ -e go ]; do sleep 0.02; done; echo >a.md", "wait": 0}}, result{})
	next("tools/call", args{"name": "write_file", "arguments": args{"path": "go", "content": ""}}, result{})
	id, asked := last.TaskID, false
	for ; last.Status != "completed"; time.Sleep(10 * time.Millisecond) {
		if last = next("tasks/get", args{"taskId": id}, result{}); last.Status == "input_required" {
			asked = true
			next("tasks/update", args{"taskId": id}, last)
		}
	}
	if !asked {
		t.Error("the task ended without a question")
	}
}
