package run_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/event"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/daemon/internal/testrunner"
)

func start(t *testing.T, runner *run.Runner, caller *resolve.Caller, command string) *run.Handle {
	t.Helper()
	spec, err := resolve.Request(caller, client.Request{Command: command}, "")
	if err != nil {
		t.Fatal(err)
	}
	return runner.Start(t.Context(), spec, client.Streams{})
}

// follow reads a run's events up to the one named, or else all.
func follow(t *testing.T, h *run.Handle, until audit.Event) (kinds []audit.Event) {
	t.Helper()
	for e := range h.Events(t.Context()) {
		if e.RunID != h.ID() {
			t.Errorf("%s has the id %s, and the handle %s", e.Event, e.RunID, h.ID())
		}
		if kinds = append(kinds, e.Event); e.Event == until {
			break
		}
	}
	return kinds
}

func TestARunCanBeFollowedWhileItGoesOnAndAfterwards(t *testing.T) {
	runner, caller := testrunner.New(t)
	h := start(t, runner, caller, "echo hello")
	want := []audit.Event{event.Admitted, event.Provisioned, audit.RunStart, audit.RunEnd}
	for range 2 {
		if got := follow(t, h, ""); !slices.Equal(got, want) {
			t.Errorf("events %v, want %v", got, want)
		}
	}
	end, err := h.Wait()
	if err != nil || end.Report.Result.Stdout != "hello\n" || end.Report.Result.ID != h.ID() {
		t.Errorf("got %+v, %v", end.Report, err)
	}
}

func TestARunKeepsItsIDInAWarmSandbox(t *testing.T) {
	runner, caller := testrunner.New(t)
	for claim := ""; claim != "hit"; {
		h := start(t, runner, caller, "true")
		for e := range h.Events(t.Context()) {
			claim = cmp.Or(e.Claim, claim)
		}
		follow(t, h, "")
		if end, err := h.Wait(); err != nil || end.Report.Result.ID != h.ID() || claim != "hit" && claim != "miss" {
			t.Fatalf("got %+v, %v, after a claim that was %q", end.Report, err, claim)
		}
	}
}

func TestCancelEndsARunThatWaitsAndOneThatRuns(t *testing.T) {
	runner, caller := testrunner.New(t)
	running := start(t, runner, caller, "sleep 60")
	follow(t, running, audit.RunStart)

	waiting := start(t, runner, caller, "true")
	waiting.Cancel()
	if _, err := waiting.Wait(); !errors.Is(err, context.Canceled) || !slices.Equal(follow(t, waiting, ""), []audit.Event{audit.Refusal}) {
		t.Errorf("the waiting run: %v, after %v", err, follow(t, waiting, ""))
	}
	running.Cancel()
	if end, err := running.Wait(); err != nil || end.Status != "canceled" {
		t.Errorf("the running run: %q, %v", end.Status, err)
	}
	if load := runner.Queue.Load(); load.Running+load.Waiting != 0 {
		t.Errorf("the queue still has %+v", load)
	}
}

func TestAPanicEndsOnlyItsRun(t *testing.T) {
	runner, caller := testrunner.New(t)
	working := runner.Packages
	runner.Packages = func(context.Context, *resolve.Spec, *provision.Base) (provision.Packages, error) { panic("a bug") }
	if _, err := start(t, runner, caller, "true").Wait(); err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("got %v", err)
	}
	runner.Packages = working
	if end, err := start(t, runner, caller, "true").Wait(); err != nil || end.Status != "ok" {
		t.Errorf("the next run: %q, %v", end.Status, err)
	}
}

func TestKeepOutputGivesTheWriterAllAndTheResultItsLimit(t *testing.T) {
	runner, caller := testrunner.New(t)
	spec, err := resolve.Request(caller, client.Request{Command: "seq 10000", Limits: client.Limits{Output: "4KiB"}}, "")
	if err != nil {
		t.Fatal(err)
	}
	var all strings.Builder
	end, err := runner.Start(t.Context(), spec, client.Streams{Stdout: &all, KeepOutput: true}).Wait()
	if err != nil {
		t.Fatal(err)
	}
	if result := end.Report.Result; strings.Count(all.String(), "\n") != 10000 || len(result.Stdout) != 4<<10 || !result.Truncated {
		t.Errorf("%d bytes were written, and %d kept", all.Len(), len(result.Stdout))
	}
}
