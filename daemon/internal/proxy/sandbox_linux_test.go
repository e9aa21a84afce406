package proxy

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"skilld/images"
	"skilld/internal/budget"
	"skilld/sandbox"
	"skilld/sandbox/native"
)

func TestAScriptThatHoardsConnectionsLeavesOthersTheirs(t *testing.T) {
	backend := native.New()
	t.Cleanup(func() { backend.Close() })
	if _, err := backend.Features(t.Context()); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	usual := budget.Descriptors
	budget.Descriptors = budget.NewPool(budget.DescriptorSize(1024))
	t.Cleanup(func() { budget.Descriptors = usual })
	image, err := images.Host(nil)
	if err != nil {
		t.Fatal(err)
	}

	// tunnels starts a run that asks for 128 tunnels, and keeps them until the test
	// ends. It returns the run's proxy once the first want are open.
	tunnels := func(want int) *fixture {
		w := newFixture(t, Options{Connections: sandbox.ProxyConnections}, map[string]string{"a.test": public}, "a.test")
		sb, err := backend.Prepare(t.Context(), sandbox.Spec{Image: image.Root})
		w.check(err)
		script := fmt.Sprintf(`for i in {0..127}; do exec {fd}<>/dev/tcp/127.0.0.1/%d; fds[i]=$fd; printf 'CONNECT a.test:443 HTTP/1.1\r\n\r\n' >&$fd; done
			for fd in ${fds[@]:0:%d}; do read -u $fd _ status _; [[ $status = 200 ]] || exit; done
			echo open; sleep 60`, sandbox.ProxyPort, want)
		out, stdout := io.Pipe()
		ctx, cancel := context.WithCancel(t.Context())
		t.Cleanup(func() {
			cancel()
			_, _ = io.Copy(io.Discard, out)
		})
		go func() {
			result, err := sb.Run(ctx, sandbox.Process{
				Commands: [][]string{{"bash", "-c", script}}, Env: image.Env, Dir: "/", Stdout: stdout, Stderr: io.Discard, Proxy: w.Serve,
				Limits: sandbox.Limits{Timeout: time.Minute, Memory: 256 << 20, CPUs: 1, PIDs: 64, Disk: 1 << 20},
			})
			sb.Close()
			stdout.CloseWithError(fmt.Errorf("the run ended: %+v, %w", result, cmp.Or(err, io.EOF)))
		}()
		_, err = bufio.NewReader(out).ReadString('\n')
		w.check(err)
		return w
	}
	// Each has a third of what is free above the floors, and the floor of 21, less
	// one for which the fixture's own listener waits.
	greedy := tunnels(20 + 56)
	tunnels(20 + 38)
	if report := greedy.Close(); report.Connections[0].Count != 20+56 {
		t.Errorf("the first run had %+v", report)
	}
}
