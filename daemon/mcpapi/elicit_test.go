package mcpapi_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// withUser connects a client whose user allows only what names "yes".
func withUser(t *testing.T, way, config string) agent {
	if fuse, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else {
		fuse.Close()
	}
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
