package compat

import (
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMCPTools(t *testing.T) {
	t.Parallel()
	compare(t, func(t *testing.T, v version) contract { return readTools(t, listTools(t, v)) },
		"execute input.limits.memory is number", "execute output.exit_code is always there", "read_file input.encoding may be base64")
}

func listTools(t *testing.T, v version) string {
	d := v.daemon(t, map[string]string{"skilld.yaml": "commands: true"})
	transport := &mcp.CommandTransport{Command: d.Command("mcp", "--backend", "native")}
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil))(t)
	defer session.Close()
	return string(must(json.Marshal(must(session.ListTools(t.Context(), nil))(t).Tools))(t))
}

func readTools(t *testing.T, text string) contract {
	var tools []node
	if err := json.Unmarshal([]byte(text), &tools); err != nil {
		t.Fatal(err)
	}
	c := newContract()
	for _, tool := range tools {
		name, input, output := as[string](tool["name"]), as[node](tool["inputSchema"]), as[node](tool["outputSchema"])
		schemaReader{contract: c, document: input, input: true}.read(name+" input", input)
		schemaReader{contract: c, document: output}.read(name+" output", output)
	}
	return c
}

func TestMCPToolsCheckCanFail(t *testing.T) {
	release, _ := versions(t)
	text := listTools(t, release)
	tryEdits(t, text, against(text, func(text string) contract { return readTools(t, text) }),
		edit{from: `["path","content"]`, to: `["path"]`},
		edit{from: `["path","content"]`, to: `["path","content","encoding"]`, breaks: "newly demanded: write_file input.encoding"},
		edit{from: `"name":"list_files"`, to: `"name":"ls"`, breaks: "list_files input"},
		edit{from: `"stdin_base64":`, to: `"input":`, breaks: "execute input.stdin_base64"},
		edit{from: `"type":"integer"`, to: `"type":"string"`, breaks: "execute output.exit_code is integer"},
	)
}
