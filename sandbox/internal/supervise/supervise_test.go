package supervise

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"skilld/internal/refusal"
	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/watch"
)

// sleeper is a run whose script exits with code 0 after a while, unless it is killed.
func sleeper(life time.Duration) Run {
	killed := make(chan struct{})
	return Run{
		Timeout: time.Minute,
		Start:   func() error { return nil },
		Kill:    sync.OnceFunc(func() { close(killed) }),
		Wait: func(func()) (contract.Result, error) {
			select {
			case <-killed:
				return contract.Result{ExitCode: KilledCode}, nil
			case <-time.After(life):
				return contract.Result{}, nil
			}
		},
	}
}

type check = func(context.Context) (contract.Status, error)

func finds(status contract.Status, err error) check {
	return func(context.Context) (contract.Status, error) { return status, err }
}

func TestWhatEndsARun(t *testing.T) {
	const ms = time.Millisecond
	fine, overfull, broken := finds("", nil), finds(contract.DiskLimit, nil), finds("", syscall.EIO)
	stuck := Monitor{Final: overfull, Check: func(context.Context) (contract.Status, error) {
		time.Sleep(time.Hour)
		return "", nil
	}}
	meter := func(stats watch.Stats, err error) func() (watch.Stats, error) {
		return func() (watch.Stats, error) { return stats, err }
	}
	outOfMemory := meter(watch.Stats{OutOfMemory: true}, nil)
	lost := func(func()) (contract.Result, error) { return contract.Result{}, ErrLost }
	for _, c := range []struct {
		name         string
		life, cancel time.Duration
		change       func(*Run)
		want         string // a status, or an error's code
		after        time.Duration
	}{
		{name: "an exit", life: 25 * ms, want: "ok", after: 25 * ms,
			change: func(r *Run) { r.Monitors = []Monitor{{Check: fine, Final: fine}} }},
		{name: "the timeout beside a stuck monitor", life: time.Second, want: "timeout", after: 50 * ms,
			change: func(r *Run) { r.Timeout, r.Monitors = 50*ms, []Monitor{stuck} }},
		{name: "the caller beside a stuck monitor", life: time.Second, cancel: 35 * ms, want: "canceled", after: 35 * ms,
			change: func(r *Run) { r.Monitors = []Monitor{stuck} }},
		{name: "memory beside a stuck monitor", life: time.Second, want: "out_of_memory", after: checkEvery,
			change: func(r *Run) { r.Meter, r.Monitors = outOfMemory, []Monitor{stuck} }},
		{name: "a monitor beside a stuck one", life: time.Second, want: "disk_limit", after: checkEvery,
			change: func(r *Run) { r.Monitors = []Monitor{stuck, {Check: overfull}} }},
		{name: "a monitor's final check", life: ms, want: "disk_limit", after: ms,
			change: func(r *Run) { r.Monitors = []Monitor{{Check: fine, Final: overfull}} }},
		{name: "the final check of memory", life: ms, want: "out_of_memory", after: ms,
			change: func(r *Run) { r.Meter = outOfMemory }},
		{name: "a failed check", life: time.Second, want: "limit_unenforceable", after: checkEvery,
			change: func(r *Run) { r.Monitors = []Monitor{{Check: broken}} }},
		{name: "a failed final check", life: ms, want: "limit_unenforceable", after: ms,
			change: func(r *Run) { r.Monitors = []Monitor{{Check: fine, Final: broken}} }},
		{name: "a failed meter", life: time.Second, want: "limit_unenforceable", after: checkEvery,
			change: func(r *Run) { r.Meter = meter(watch.Stats{}, syscall.EMFILE) }},
		{name: "a meter that fails at the end", life: ms, want: "limit_unenforceable", after: ms,
			change: func(r *Run) { r.Meter = meter(watch.Stats{}, syscall.EMFILE) }},
		{name: "a lost init", want: "sandbox_lost", change: func(r *Run) { r.Wait = lost }},
		{name: "an init lost for memory", want: "out_of_memory", change: func(r *Run) { r.Wait, r.Meter = lost, outOfMemory }},
		{name: "an init that ignores the kill", life: time.Hour, want: "timeout", after: 80 * ms,
			change: func(r *Run) { r.Timeout, r.Grace, r.Destroy, r.Kill = 50*ms, 30*ms, r.Kill, func() {} }},
		{name: "a view that fails", life: time.Second, want: "internal", after: 5 * ms, change: func(r *Run) {
			r.Views = NewViews()
			time.AfterFunc(5*ms, func() { r.Views.end(errors.New("broken")) })
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				defer time.Sleep(2 * time.Hour) // lets a stuck monitor return
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if c.cancel > 0 {
					time.AfterFunc(c.cancel, cancel)
				}
				run, began := sleeper(c.life), time.Now()
				c.change(&run)
				result, err := run.Supervise(ctx)
				got := string(result.Status)
				if err != nil {
					_, got = refusal.Of(err)
				}
				if took := time.Since(began); got != c.want || took != c.after {
					t.Errorf("got %s after %v (%v), want %s after %v", got, took, err, c.want, c.after)
				}
			})
		})
	}
}
