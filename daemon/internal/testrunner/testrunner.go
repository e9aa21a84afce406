// Package testrunner gives tests of the daemon's stages a runner without the facade.
package testrunner

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/queue"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/daemon/internal/state"
)

// New returns a runner with room for one native run, and an operator who may run commands.
func New(t *testing.T) (*run.Runner, *resolve.Caller) {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	cfg := config.Default()
	cfg.State, cfg.Backend, cfg.Overrides.Commands = t.TempDir(), provision.Native, new(true)
	st, err := state.Open(cfg, true, hclog.NewNullLogger())
	must(err)
	t.Cleanup(st.Close)
	snapshot, err := st.NewSnapshot(cfg, nil, "")
	must(err)
	t.Cleanup(func() { must(snapshot.Catalog.Close()) })
	st.Current.Store(snapshot)
	runner := &run.Runner{Packages: func(context.Context, *resolve.Spec, *provision.Base) (none provision.Packages, _ error) {
		return none, nil
	}}
	runner.Queue.SetCapacity(queue.Capacity{Runs: 1, Memory: math.MaxInt64, Waiting: 1, Wait: time.Minute})
	runner.Provisioner, err = provision.New(st, cfg)
	must(err)
	t.Cleanup(func() { must(runner.Provisioner.Close()) })
	caller, err := resolve.Operator(st, "")
	must(err)
	return runner, caller
}
