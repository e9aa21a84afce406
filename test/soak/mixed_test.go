package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"skilld/client"
)

var (
	runs    = flag.Int("runs", 300, "mixed runs")
	clients = flag.Int("clients", 64, "clients at once")
	kills   = flag.Int("kills", 5, "times that the daemon is killed")
)

// kinds are run after `cat`, which prints the run's own token first.
var kinds = []struct {
	share   int
	command string
	limits  client.Limits
	status  string
	hint    string
}{
	{14, "", client.Limits{}, client.StatusOK, ""},
	{1, "sleep 60", client.Limits{Timeout: "100ms"}, client.StatusTimeout, "timeout"},
	{1, "head -c 200M /dev/zero | tail | sleep 60", client.Limits{Memory: "12MiB"}, client.StatusOutOfMemory, "memory"},
	{1, "exec sh -c 'for i in 1 2 3 4 5 6 7 8 9; do sleep 60 & done'", client.Limits{PIDs: "6"}, client.StatusFailed, ""},
	{1, "head -c 2M /dev/urandom", client.Limits{}, client.StatusOK, "cut"},
	{1, "sleep 60", client.Limits{}, client.StatusCanceled, ""},
}

type cancelOnWrite func()

func (cancel cancelOnWrite) Write(p []byte) (int, error) { cancel(); return len(p), nil }

// extraRuns counts the commands that set sessions up.
var extraRuns atomic.Int64

// submitted is Execute by way of /v1/runs. With cancel, it ends the run at its first output.
func submitted(ctx context.Context, d daemon, request client.Request, cancel bool) (*client.Result, error) {
	run, err := d.Submit(ctx, request, request.Stdin)
	if err != nil {
		return nil, err
	}
	for _, err := range d.Output(ctx, run.ID, client.OutputOptions{}) {
		if err == nil && cancel {
			_, err = d.Cancel(ctx, run.ID)
		}
		if err != nil {
			return nil, err
		}
	}
	if run, err = d.Run(ctx, run.ID, client.RunOptions{}); err != nil {
		return nil, err
	} else if run.Error != nil {
		return nil, run.Error
	}
	return run.Result, nil
}

func mixedRun(ctx context.Context, d daemon, n int) error {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	kind := kinds[0]
	for pick, i := random.IntN(19), 0; pick >= 0; pick, i = pick-kind.share, i+1 {
		kind = kinds[i]
	}
	token := fmt.Sprintf("<%d>", n)
	request := client.Request{Command: "cat; " + kind.command, Stdin: token, Limits: kind.limits}
	if w := random.IntN(6); w > 0 {
		// A run in another's workspace would find another name there.
		request.Workspace = fmt.Sprint("w", w)
		request.Command = fmt.Sprintf(": >%[1]s; [ %[1]s = * ] || exit 99; %s", request.Workspace, request.Command)
	}
	// The agent takes some of a session's memory and processes, so those limits are for plain runs.
	if random.IntN(5) == 0 && kind.limits.Memory+kind.limits.PIDs == "" {
		session, err := d.OpenSession(ctx, client.SessionRequest{Workspace: request.Workspace})
		if err == nil {
			defer d.EndSession(ctx, session.ID) //nolint:errcheck // the counts at the end tell
			request.Session = session.ID
			_, err = d.Execute(ctx, client.Request{Session: session.ID, Command: "export TOKEN='" + token + "'; sleep 60 &"})
			extraRuns.Add(1)
		}
		if err != nil {
			return fmt.Errorf("the session of run %d: %w", n, err)
		}
		request.Command = `[ "$TOKEN" = '` + token + `' ] || exit 98; ` + request.Command
	}
	execute := d.Execute
	if random.IntN(4) == 0 {
		execute = func(ctx context.Context, request client.Request) (*client.Result, error) {
			return submitted(ctx, d, request, kind.status == client.StatusCanceled)
		}
	} else if kind.status == client.StatusCanceled {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if _, err := d.Stream(ctx, request, client.Streams{Stdout: cancelOnWrite(cancel)}); !errors.Is(err, context.Canceled) {
			return fmt.Errorf("run %d was not canceled: %w", n, err)
		}
		return nil
	}
	result, err := execute(ctx, request)
	if err != nil {
		return fmt.Errorf("run %d: %w", n, err)
	}
	// On a busy host the timeout can come before the first output.
	own := strings.HasPrefix(result.Stdout, token) || kind.status == client.StatusTimeout && result.Stdout == ""
	if !own || result.Status != kind.status || !strings.Contains(result.Hint, kind.hint) {
		return fmt.Errorf("run %d (%s) got %s, exit %d, %.40q, %q, %q", n, request.Command, result.Status, result.ExitCode, result.Stdout, result.Stderr, result.Hint)
	}
	return nil
}

func TestMixedRuns(t *testing.T) {
	d := start(t)
	if err := mixedRun(t.Context(), d, 0); err != nil {
		t.Fatal(err)
	}
	// The first session leaves a lease on the agent's copy.
	if session, err := d.OpenSession(t.Context(), client.SessionRequest{}); err != nil || d.EndSession(t.Context(), session.ID) != nil {
		t.Fatal(err)
	}
	before := settled(d, 1)

	var next atomic.Int64
	var working sync.WaitGroup
	for range *clients {
		working.Go(func() {
			for n := next.Add(1); n <= int64(*runs) && !t.Failed(); n = next.Add(1) {
				if err := mixedRun(t.Context(), d, int(n)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	working.Wait()

	after := settled(d, 2)
	// The count includes up to this many of the goroutines that gather it.
	const gatherers = 4
	if after.goroutines <= before.goroutines+gatherers {
		after.goroutines = before.goroutines
	}
	if after != before {
		t.Errorf("it held %+v before, and %+v after", before, after)
	}
	if ended := d.Metric("skilld_runs_total"); ended != *runs+1+int(extraRuns.Swap(0)) {
		t.Errorf("%d runs ended, which is not all that began", ended)
	}
	t.Logf("%d runs; at rest: %+v; resident: %d MiB", *runs, before, d.Metric("process_resident_memory_bytes")>>20)
	d.stop(t)
}

// settled empties the pool by the daemon's nth reload, and returns what it holds
// once that stays the same.
func settled(d daemon, nth int) (now resources) {
	d.Eventually("the runs to end", func() bool { return d.Metric("skilld_runs_active") == 0 })
	d.Close()
	_ = d.Process.Signal(syscall.SIGHUP)
	d.Eventually("the reload", func() bool { return strings.Count(d.Log(), "reloaded") == nth })
	d.Eventually("the daemon to come to rest", func() bool {
		last := now
		time.Sleep(500 * time.Millisecond)
		now = d.leftBy(d.Process.Pid)
		now.processes = len(d.Descendants())
		now.descriptors, now.goroutines = d.Metric("process_open_fds"), d.Metric("go_goroutines")
		last.goroutines = now.goroutines
		return now == last && now.processes+now.containers == 0
	})
	return now
}
