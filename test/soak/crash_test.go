package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

func content(name string) string { return strings.Repeat(name, 2000) }

func TestKills(t *testing.T) {
	d := start(t)
	random := rand.New(rand.NewPCG(1, 2))
	var written, ran, jobs []string // what the daemon acknowledged
	for round := range *kills {
		var working sync.WaitGroup
		working.Go(func() {
			for i := 0; ; i++ {
				name := fmt.Sprintf("%d/%d", round, i)
				if _, err := d.WriteFile(t.Context(), "files", name, strings.NewReader(content(name))); err != nil {
					return
				}
				written = append(written, name)
			}
		})
		working.Go(func() {
			for {
				result, err := d.Execute(t.Context(), client.Request{Command: "echo >f"})
				if err != nil {
					return
				}
				ran = append(ran, result.ID)
			}
		})
		working.Go(func() { _, _ = d.Execute(t.Context(), client.Request{Command: "sleep 60 & sleep 60"}) })
		working.Go(func() {
			request := client.Request{Command: "sleep 60 >/dev/null 2>&1 & echo done"}
			if session, err := d.OpenSession(t.Context(), client.SessionRequest{}); err == nil && round%2 == 0 {
				request.Session = session.ID
			}
			for {
				run, err := d.Submit(t.Context(), request, "")
				if err != nil {
					return
				}
				jobs = append(jobs, run.ID)
				_, _ = d.Run(t.Context(), run.ID, client.RunOptions{Wait: time.Second})
			}
		})

		if round == 0 {
			d.Eventually("a kill has something to meet", func() bool { return d.Metric("skilld_runs_total") > 2 })
		}
		span := 300 * time.Millisecond
		if d.engine != nil {
			span *= 10
		}
		time.Sleep(time.Duration(random.Int64N(int64(span))))
		dead, sandboxes := d.Process.Pid, d.Descendants()
		_ = d.Process.Kill()
		d.Wait()
		working.Wait()
		d.Eventually("the sandboxes to end", func() bool {
			for _, pid := range sandboxes {
				if !testdaemon.Exited(pid) {
					return false
				}
			}
			return true
		})
		d.Start()
		d.Eventually("the sweep", func() bool {
			_ = d.Command("exec", "true").Run()
			return d.leftBy(dead) == resources{}
		})
	}

	for _, name := range written {
		file, err := d.ReadFile(t.Context(), "files", name)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(file); string(got) != content(name) {
			t.Errorf("%s has %d bytes", name, len(got))
		}
		file.Close()
	}
	for _, id := range jobs {
		run, err := d.Run(t.Context(), id, client.RunOptions{})
		if err != nil || run.Status != client.StatusInterrupted && (run.Status != client.StatusOK || run.Result.Stdout != "done\n") {
			t.Errorf("the acknowledged run %s is %+v, %v", id, run, err)
		}
	}
	t.Logf("%d submitted runs acknowledged", len(jobs))
	checkAudit(t, d, written, ran)
	d.stop(t)
}

func checkAudit(t *testing.T, d daemon, written, ran []string) {
	log, err := d.Command("audit", "--json").Output()
	if err != nil {
		t.Fatal(err)
	}
	started, ended, recorded, interrupted := map[string]bool{}, map[string]string{}, map[string]bool{}, 0
	for line := range strings.Lines(string(log)) {
		var r struct {
			Event, Status, Path string
			RunID               string `json:"run_id"`
		}
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatal(err)
		}
		switch r.Event {
		case "run_start":
			started[r.RunID] = true
		case "run_end":
			if ended[r.RunID] != "" {
				t.Errorf("%s ended twice", r.RunID)
			}
			ended[r.RunID] = r.Status
		case "file_write":
			recorded[strings.TrimPrefix(r.Path, "/mnt/user-data/workspace/")] = true
		}
	}
	for id := range started {
		if ended[id] == "interrupted" {
			interrupted++
		} else if ended[id] != "ok" {
			t.Errorf("%s ended as %q", id, ended[id])
		}
	}
	for _, id := range ran {
		if !started[id] || ended[id] != "ok" {
			t.Errorf("%s was answered, but its record says %q", id, ended[id])
		}
	}
	for _, name := range written {
		if !recorded[name] {
			t.Errorf("the write of %s is not recorded", name)
		}
	}
	if len(written) == 0 || interrupted == 0 {
		t.Errorf("the kills met %d writes and %d runs", len(written), interrupted)
	}
	t.Logf("%d kills; %d writes and %d runs acknowledged; %d runs interrupted", *kills, len(written), len(ran), interrupted)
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
