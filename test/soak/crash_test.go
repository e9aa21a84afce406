package soak

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// killClients is enough for a kill to meet runs at every stage, and few enough for a short round.
const killClients = 6

func TestKills(t *testing.T) {
	d := start(t)
	w := &workload{daemon: d, audit: followAudit(t, d, true), limit: math.MaxInt64}
	random, began := rand.New(rand.NewPCG(1, 2)), time.Now()
	uploads, recovered := 0, 0
	for round := 0; round < *kills && !t.Failed(); round++ {
		written, dead := w.killUnderLoad(t, random), []int{d.Process.Pid}
		if round%10 == 3 && round+1 < *kills {
			dead = append(dead, d.killAtStart(t, random))
			round++
		}
		d.Start()
		for _, pid := range dead {
			d.awaitSweep(t, pid)
		}
		for _, token := range written {
			if err := errors.Join(d.hasFile(t.Context(), "files", token, content(token)), d.DeleteFile(t.Context(), "files", token, false)); err != nil {
				t.Errorf("an acknowledged upload: %v", err)
			}
		}
		uploads += len(written)
		for id, r := range w.unread.Range {
			if err := w.checkRecovered(t.Context(), id.(string), r.(*run)); err != nil {
				t.Errorf("the acknowledged run %s, %+v: %v", id, r.(*run).request, err)
			}
			w.unread.Delete(id)
			recovered++
		}
	}
	if w.audit.finish(); w.audit.interrupted == 0 {
		t.Error("the kills met no run")
	}
	t.Logf("%d kills in %v; %d runs answered and %d interrupted; %d sessions; %d uploads and %d submitted runs read back after a restart; state folder %d MiB",
		*kills, time.Since(began).Round(time.Second), w.answered.Load(), w.audit.interrupted, w.sessions.Load(), uploads, recovered, d.stateSize(t)>>20)
	d.stop(t)
}

func content(token string) string { return strings.Repeat(token, 1000) }

// killUnderLoad returns the uploads that were acknowledged, once the daemon and its sandboxes are gone.
func (w *workload) killUnderLoad(t *testing.T, random *rand.Rand) (written []string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var killed atomic.Bool
	var working sync.WaitGroup
	untilKilled := func(work func(context.Context) error) {
		working.Go(func() {
			err := work(ctx)
			if _, refused := errors.AsType[*client.Error](err); refused || !killed.Load() || errors.As(err, new(wrongError)) {
				t.Error(err)
			}
		})
	}
	for range killClients {
		untilKilled(w.work)
	}
	untilKilled(func(ctx context.Context) error {
		_, err := w.Execute(ctx, client.Request{Command: "sleep 600 & sleep 600"})
		return err
	})
	untilKilled(func(ctx context.Context) error {
		for ; ; time.Sleep(10 * time.Millisecond) {
			token := fmt.Sprintf("token%dx", w.next())
			if _, err := w.WriteFile(ctx, "files", token, strings.NewReader(content(token))); err != nil {
				return err
			}
			w.audit.expect(token, ending{})
			written = append(written, token)
		}
	})

	enough := w.answered.Load() + random.Int64N(3*killClients)
	w.Eventually("something for a kill to meet", func() bool { return w.answered.Load() >= enough || t.Failed() })
	time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
	sandboxes := w.Descendants()
	killed.Store(true)
	_ = w.Process.Kill()
	w.Wait()
	cancel()
	working.Wait()
	w.Close()
	w.Eventually("the sandboxes to end", func() bool {
		sandboxes = slices.DeleteFunc(sandboxes, testdaemon.Exited)
		return len(sandboxes) == 0
	})
	return written
}

// killAtStart kills a daemon while it may be clearing up after the last one.
func (d daemon) killAtStart(t *testing.T, random *rand.Rand) (pid int) {
	cmd := d.Command("serve", "--socket", d.Socket)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	return cmd.Process.Pid
}

// awaitSweep waits until nothing is left of a dead daemon. What was still in use when the
// next one started is for a later skilld to remove.
func (d daemon) awaitSweep(t *testing.T, pid int) {
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		switch left, waited := d.leftBy(pid), time.Since(began); {
		case left == resources{}:
			return
		case waited > 30*time.Second:
			t.Fatalf("a killed daemon has left %+v; the log:\n%s", left, d.Log())
		case waited > 50*time.Millisecond:
			_ = d.Command("exec", "true").Run()
		}
	}
}

// checkRecovered wants a run's whole result, or else the start of its output. Its key must still lead to it.
func (w *workload) checkRecovered(ctx context.Context, id string, r *run) error {
	job, err := w.Run(ctx, id, client.RunOptions{})
	if err != nil || job.Result == nil {
		return fmt.Errorf("got %+v: %w", job, err)
	}
	if again, err := w.Submit(ctx, r.request, r.token); err != nil || again.ID != id {
		return fmt.Errorf("its key leads to %+v: %w", again, err)
	}
	if got := job.Result.Stdout; job.Status != client.StatusInterrupted {
		return w.check(ctx, r, job.Result)
	} else if !strings.HasPrefix(got, r.token) && !strings.HasPrefix(r.token, got) {
		return fmt.Errorf("its output is %.40q", got)
	}
	return nil
}

func TestFullStateDisk(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give the daemon a small disk")
	}
	d := testdaemon.New(t, map[string]string{"skilld.yaml": config})
	d.Write("state/.keep", "")
	d.Wrapper = []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=1m small state && exec "$@"`, "sh"}
	d.Start()
	run := func() error { _, err := d.Execute(t.Context(), client.Request{Command: "true"}); return err }

	filler := fmt.Sprintf("/proc/%d/root%s/state/filler", d.Process.Pid, d.Dir)
	if err := os.WriteFile(filler, make([]byte, 2<<20), 0o600); err == nil {
		t.Fatal("the disk did not fill")
	}
	if refused, ok := errors.AsType[*client.Error](run()); !ok || refused.Status != 503 || !strings.Contains(refused.Detail, "disk is full") {
		t.Errorf("a run on a full disk got %+v", refused)
	}
	if _, err := d.WriteFile(t.Context(), "w", "f", strings.NewReader("x")); err == nil || !strings.Contains(err.Error(), "full") {
		t.Errorf("a write to a full disk got %v", err)
	}
	if err := errors.Join(os.Remove(filler), run()); err != nil {
		t.Errorf("with room again: %v", err)
	}

	// The runs' ends fall at different places in the log's blocks.
	for i := range 12 {
		result, err := d.Execute(t.Context(), client.Request{Workspace: "w", Command: "head -c 2M /dev/zero >f #" + strings.Repeat("x", 300*i)})
		if err != nil || result.Status == client.StatusOK {
			t.Fatalf("a run that fills the disk got %+v, %v", result, err)
		}
		log, err := os.ReadFile(filepath.Join(filepath.Dir(filler), "audit/audit.jsonl"))
		if want := fmt.Sprintf(`"event":"run_end","run_id":%q`, result.ID); err != nil || !strings.Contains(string(log), want) {
			t.Errorf("the end of run %d is not in the log (%v)", i, err)
		}
		if err := d.RemoveWorkspace(t.Context(), "w"); err != nil {
			t.Fatal(err)
		}
	}
}
