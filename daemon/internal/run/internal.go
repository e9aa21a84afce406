package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/event"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/workspace"
	"skilld/policy"
	"skilld/sandbox"
)

// RunInternal runs a probe or an installer on a base that the caller has open, and
// returns its RunEnd event, which it does not publish. Such a run is a step of a
// request that has its turn already, so it does not queue. Its sandbox is gone on return.
func (rn *Runner) RunInternal(ctx context.Context, spec *resolve.Spec, base *provision.Base, packages provision.Packages, streams client.Streams) (_ event.Event, err error) {
	r := newRun(spec)
	r.base = base
	if err := r.fitLimits(base.Backend); err != nil {
		return event.Event{}, err
	}
	if r.sandbox, err = rn.Provisioner.Provision(ctx, spec, base, packages, nil); err != nil {
		return event.Event{}, err
	}
	defer spec.Caller.State.Release(r.sandbox.Ephemeral)
	err = errors.Join(r.exec(ctx, rn, streams), r.sandbox.Close())
	return r.end(err), err
}

// Probe describes a sandbox in which skilld asks what the image has, since the
// host may have what the image lacks. It has no grant of network and no secrets.
type Probe struct {
	Caller   *resolve.Caller
	Base     *provision.Base
	Settings config.Settings
	Packages provision.Packages
	Gate     bool // all goes through a gate that has no rules
	Routes   bool // it fails unless a sandbox can lead any client to its proxy
	NoSkills bool // no skill's files are there, so none of its code can run
}

// ProbeMemory is a probe's limit.
const ProbeMemory = 256 << 20

// Probe runs a program, and returns its output. It is an error if the program fails.
func (rn *Runner) Probe(ctx context.Context, p Probe, args ...string) (_ string, err error) {
	spec := &resolve.Spec{
		Internal: true, Caller: p.Caller, Record: audit.Record{RunID: workspace.NewRunID()}, Commands: [][]string{args},
		Settings: config.Settings{Env: p.Settings.Env},
		// A probe writes nothing, but on a starved engine what others write to the volume counts against it.
		Limits: policy.Limits{Timeout: 30 * time.Second, Memory: ProbeMemory, CPUs: 1, PIDs: 64, Disk: 1 << 30, Output: 16 << 10},
	}
	v, release := p.Caller.Skills()
	defer release()
	if spec.Layout, err = p.Caller.Snapshot.Layout(v, p.Settings, nil, ""); err != nil {
		return "", err
	}
	if p.NoSkills {
		spec.Layout.Skills, spec.Layout.PluginFiles = slices.Clone(spec.Layout.Skills), nil
		for i := range spec.Layout.Skills {
			spec.Layout.Skills[i].Visible = false
		}
	}
	if spec.Layout.ForceGate = p.Gate; p.Gate {
		spec.Layout.Rules = nil
	}
	if p.Routes {
		spec.Network = &grants.Network{}
	}
	end, err := rn.RunInternal(ctx, spec, p.Base, p.Packages, client.Streams{})
	switch report := end.Report; {
	case err != nil:
		return "", err
	case report.Missing != nil:
		return "", report.Missing
	case report.Unrouted != nil:
		return "", report.Unrouted
	case report.Outcome.Status != sandbox.OK:
		return "", errors.New(strings.TrimSpace(fmt.Sprintf("%s: %s: %s", args[0], end.Status, report.Result.Stderr)))
	}
	return end.Report.Result.Stdout, nil
}
