package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// fill makes 100,000 empty files, ten to a folder as in node_modules.
func fill(b *testing.B, dir string) {
	for i := range 100_000 {
		path := filepath.Join(dir, fmt.Sprint(i/1000, "/", i/10, "/", i))
		if i%10 == 0 {
			_ = os.MkdirAll(filepath.Dir(path), 0o755) // the next step says if it failed
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkLargeWorkspace compares a run among 100,000 files with one in an
// empty folder. The script changes an old file, and makes and deletes a new one.
func BenchmarkLargeWorkspace(b *testing.B) {
	all := maps.Clone(files)
	all["skilld.yaml"] = "version: 1\nworkspaces: {quota: 5GiB}\n"
	all["skills/public/hello/scripts/write.sh"] = "echo x >>log; echo x >new; rm new; echo hello\n"
	write := script{"bash", "write.sh"}
	d := testdaemon.Start(b, all)
	in := func(workspace string) way { return execute(workspace, d, write, func() string { return workspace }) }
	folder := func(workspace string) string {
		return filepath.Join(d.Dir, "state/workspaces/named/default", workspace, "user-data/workspace")
	}
	fill(b, folder("large"))
	b.Run("execute", func(b *testing.B) { compare(b, []way{in("empty"), in("large")}, "empty") })

	// A --dir may not lie in the state folder.
	dirs := map[string]string{"empty": b.TempDir(), "large": filepath.Join(b.TempDir(), "large")}
	if err := os.Rename(folder("large"), dirs["large"]); err != nil {
		b.Fatal(err)
	}
	b.Run("mcp-dir", func(b *testing.B) {
		compare(b, []way{overMCP(b, "empty", d, write, dirs["empty"]), overMCP(b, "large", d, write, dirs["large"])}, "empty")
	})
	b.Run("run-dir", func(b *testing.B) {
		oneShot := func(name string) way {
			return way{name: name, run: func() ([]byte, error) { return d.Command("run", "--dir", dirs[name], "hello", write.name).Output() }}
		}
		compare(b, []way{oneShot("empty"), oneShot("large")}, "empty")
	})
}

// overMCP runs a script through one `skilld mcp --dir`.
func overMCP(b *testing.B, name string, d *testdaemon.Daemon, s script, dir string) way {
	transport := &mcp.CommandTransport{Command: d.Command("mcp", "--dir", dir)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(b.Context(), transport, nil)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { session.Close() })
	return way{name: name, run: func() ([]byte, error) {
		answer, err := session.CallTool(context.Background(), &mcp.CallToolParams{Name: "execute", Arguments: map[string]any{"skill": "hello", "script": s.name}})
		if err != nil {
			return nil, err
		}
		var result client.Result
		err = json.Unmarshal([]byte(answer.Content[0].(*mcp.TextContent).Text), &result)
		return []byte(result.Stdout), err
	}}
}
