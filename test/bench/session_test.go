package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

func withSessions(b *testing.B) *testdaemon.Daemon {
	d := testdaemon.New(b, files)
	d.Write("skilld.yaml", "commands: true\nsessions: {max: 100}\ncapacity: {runs: 128, memory: 128GiB}\n")
	d.Start()
	return d
}

func inSession(b *testing.B, d *testdaemon.Daemon, name string, request client.Request) way {
	session, err := d.OpenSession(b.Context(), client.SessionRequest{})
	if err != nil {
		b.Fatal(err)
	}
	request.Session = session.ID
	return way{name: name, run: func() ([]byte, error) {
		result, err := d.Execute(context.Background(), request)
		if err != nil {
			return nil, err
		}
		return []byte(result.Stdout), nil
	}}
}

// BenchmarkSession times one paced run in an open session.
func BenchmarkSession(b *testing.B) {
	d := withSessions(b)
	compare(b, []way{
		command("no sandbox", "bash", "-c", "echo hello"),
		inSession(b, d, "a command in a session", client.Request{Command: "echo hello"}),
		inSession(b, d, "a script in a session", client.Request{Skill: "hello", Script: bash.name}),
		execute("a script with no session", d, bash, named),
	}, "no sandbox")
}

// BenchmarkIdleSessions measures what 100 of them add to the daemon and its processes.
func BenchmarkIdleSessions(b *testing.B) {
	const count, span = 100, 20 * time.Second
	for b.Loop() {
		d := withSessions(b)
		measure := func() (memory float64, cpu time.Duration) {
			for _, pid := range append(d.Descendants(), d.Process.Pid) {
				memory += mebibytes(b, pid, "smaps_rollup", "Pss")
				threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
				for _, file := range threads {
					var ran time.Duration
					text, _ := os.ReadFile(file)
					_, _ = fmt.Sscan(string(text), &ran)
					cpu += ran
				}
			}
			return memory, cpu
		}
		before, _ := measure()
		for range count {
			if err := inSession(b, d, "", client.Request{Command: "echo hello"}).check(); err != nil {
				b.Fatal(err)
			}
		}
		time.Sleep(3 * time.Second)
		_, began := measure()
		time.Sleep(span)
		memory, cpu := measure()
		b.ReportMetric((memory-before)/count, "MiB/session")
		b.ReportMetric(100*(cpu-began).Seconds()/span.Seconds(), "%CPU-of-all")
	}
}
