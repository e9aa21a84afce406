package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// fill makes empty files, ten to a folder as in node_modules.
func fill(b *testing.B, dir string, files int) {
	for i := range files {
		path := filepath.Join(dir, fmt.Sprint(i/1000, "/", i/10, "/", i))
		if i%10 == 0 {
			_ = os.MkdirAll(filepath.Dir(path), 0o755) // the next step says if it failed
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			b.Fatal(err)
		}
	}
}

// work takes 50 ms. In its folder and in the outputs it changes an old file, and it makes and deletes a new one.
var work = script{"bash", "work.sh"}

func startWorker(b *testing.B) *testdaemon.Daemon {
	all := maps.Clone(files)
	all["skilld.yaml"] = "version: 1\nlimits: {timeout: 5m}\nworkspaces: {quota: 20GiB}\n"
	all["skills/public/hello/scripts/work.sh"] = "echo x >>log; echo x >>/mnt/user-data/outputs/log; echo x >new; rm new; sleep 0.05; echo hello\n"
	return testdaemon.Start(b, all)
}

// BenchmarkWorkspace compares a run among many files with one in an empty workspace.
func BenchmarkWorkspace(b *testing.B) {
	for _, row := range []struct {
		name, folder string
		files        int
	}{
		{"files", "workspace", 100_000}, {"outputs", "outputs", 10_000},
		{"files-x10", "workspace", 1_000_000}, {"outputs-x10", "outputs", 100_000},
	} {
		b.Run(row.name, func(b *testing.B) {
			d := startWorker(b)
			empty, large := inWorkspace(d, "empty"), inWorkspace(d, "large")
			fill(b, filepath.Join(d.Dir, "state/workspaces/named/default/large/user-data", row.folder), row.files)
			if err := empty.check(); err != nil {
				b.Fatal(err)
			}
			resident, began := d.Metric("process_resident_memory_bytes"), time.Now()
			if _, err := d.Execute(b.Context(), client.Request{Skill: "hello", Script: bash.name, Workspace: "large"}); err != nil {
				b.Fatal(err)
			}
			first := time.Since(began)
			compare(b, []way{empty, large}, "empty")
			fmt.Printf("%d files: the first run took %v; the daemon grew by %d bytes a file\n",
				row.files, first.Round(time.Millisecond), (d.Metric("process_resident_memory_bytes")-resident)/row.files)
		})
	}
	b.Run("dir", benchmarkDir)
}

// inWorkspace also checks that the result lists the one output that changed.
func inWorkspace(d *testdaemon.Daemon, name string) way {
	w := execute(name, d, work, nil)
	w.run = func() ([]byte, error) {
		result, err := d.Execute(context.Background(), client.Request{Skill: "hello", Script: work.name, Workspace: name})
		if err != nil {
			return nil, err
		} else if len(result.Files) != 1 {
			return nil, fmt.Errorf("the result lists %d files", len(result.Files))
		}
		return []byte(result.Stdout), nil
	}
	return w
}

// benchmarkDir has the 100,000 files in a folder of the host's.
func benchmarkDir(b *testing.B) {
	d := startWorker(b)
	dirs := map[string]string{"empty": b.TempDir(), "large": b.TempDir()}
	fill(b, dirs["large"], 100_000)
	b.Run("mcp", func(b *testing.B) {
		compare(b, []way{overMCP(b, "empty", d, work, dirs["empty"]), overMCP(b, "large", d, work, dirs["large"])}, "empty")
	})
	b.Run("run", func(b *testing.B) {
		oneShot := func(name string) way {
			return way{name: name, run: func() ([]byte, error) { return d.Command("run", "--dir", dirs[name], "hello", work.name).Output() }}
		}
		du := command("du", "sh", "-c", `du -s "$0" >/dev/null && echo hello`, dirs["large"])
		compare(b, []way{oneShot("empty"), oneShot("large"), du}, "empty")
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
