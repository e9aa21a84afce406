package daemon

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/state"
	"skilld/daemon/internal/workspace"
	"skilld/internal/refusal"
	"skilld/policy"
	"skilld/skills"
)

// run is one request on its way through the service.
type run struct {
	*Session
	request   client.Request
	record    audit.Record
	skillView *state.View
	skill     *skills.Skill // nil for a command
	settings  config.Settings
	limits    policy.Limits
	commands  [][]string
	workspace *workspace.Workspace
	nearQuota bool
	order     *order
	*prepared
	secrets            grants.Secrets
	network            *grants.Network
	traffic            proxy.Report
	wanted, unprepared []wanted
	badManifest        error
	hints              []string
}

// Stream runs a script or command. Output that has no writer goes in the result.
func (s *Session) Stream(ctx context.Context, request client.Request, streams client.Streams) (*client.Result, error) {
	r := &run{Session: s, request: request, record: audit.Record{
		RunID: workspace.NewRunID(), Caller: s.caller, Workspace: request.Workspace,
		Skill: request.Skill, Script: request.Script, Command: request.Command, Args: request.Args,
		EnvNames: slices.Sorted(maps.Keys(request.Env)),
	}}
	asked := time.Now()
	if err := r.resolve(); err != nil {
		return nil, r.refused(err)
	}
	leave, err := r.admit(ctx)
	if err != nil {
		return nil, r.refused(err)
	}
	defer leave()
	defer s.service.metrics.timed(asked, time.Now())

	defer r.finish()
	if err := r.openWorkspace(); err != nil {
		return nil, r.refused(err)
	}
	if err := r.prepare(ctx); err != nil {
		return nil, r.refused(err)
	}
	r.addArguments()
	if err := r.recordStart(); err != nil {
		return nil, s.public(refusal.HostError{Err: err})
	}
	result, err := r.start(ctx, streams)
	err = r.secrets.RedactError(err)
	r.recordEnd(result, err)
	return result, s.public(err)
}

// admit waits for the run's turn, and returns the function that ends it. What
// was allowed before a wait may not be any more, so it resolves the run again.
func (r *run) admit(ctx context.Context) (leave func(), err error) {
	queued, reserved := time.Now(), r.limits.Memory
	if leave, err = r.service.queue.Enter(ctx, r.caller.Profile, reserved); err != nil || time.Since(queued) < time.Millisecond {
		return leave, err
	}
	// The caller was identified under the old configuration.
	if err = r.resolve(); err == nil && (r.service.snapshot() != r.snap || r.limits.Memory > reserved) {
		err = refusal.Busy.Errorf("overloaded", "the configuration changed while the run waited; send it again")
	}
	if err != nil {
		leave()
	}
	return leave, err
}

// finish gives up the run's workspace and sandbox, and orders the next one.
func (r *run) finish() {
	if r.workspace != nil {
		r.service.state.Release(r.workspace)
	}
	if r.prepared != nil {
		r.service.discard(r.prepared)
		r.service.reorder(r.order)
	}
}

func (r *run) refused(err error) error {
	return r.refuse(r.secrets.RedactRecord(r.record), r.secrets.RedactError(err))
}

// resolve finds what is to be run, and under which settings.
func (r *run) resolve() (err error) {
	if err := r.takeSecrets(); err != nil {
		return err
	}
	if err := checkRequest(r.request); err != nil {
		return err
	}
	r.skillView = r.skills()
	if r.request.Command != "" {
		r.settings = r.snap.Config.Resolve(r.caller.Profile, "", "")
		if !r.settings.Commands {
			return refusal.Forbidden.Errorf("commands_disabled", "free-form commands are off; run a skill's script, or have the operator set `commands: true`")
		}
		r.commands = [][]string{{"bash", "-c", "--", r.request.Command}}
		r.wanted, r.badManifest = wantedBy(nil, "", r.settings)
	} else {
		if r.skill, err = r.lookup(r.skillView, r.request.Skill); err != nil {
			return err
		}
		r.settings = r.snap.Config.Resolve(r.caller.Profile, r.skill.Name, r.skill.ID())
		if err := r.resolveGrants(); err != nil {
			return err
		}
		script, err := r.skill.Script(r.request.Script, r.settings.Scripts)
		if err != nil {
			return err
		}
		r.commands = script.Commands
		r.record.Skill, r.record.Script, r.record.ScriptSHA256 = r.skill.Name, script.Location, script.SHA256
		r.wanted, r.badManifest = wantedBy(r.skill, script.Path, r.settings)
	}
	// Otherwise the script gets its chance: the image may have all that it needs.
	if r.badManifest != nil && r.snap.Config.Dependencies.OnFirstUse {
		return r.badManifest
	}
	r.record.PolicyHash = r.settings.Hash()
	asked, err := parseLimits(r.request.Limits)
	if err != nil {
		return err
	}
	r.limits, err = r.settings.Limits.Lower(asked)
	return err
}

func (r *run) resolveGrants() (err error) {
	if err := checkGrantee(r.skillView, r.skill, r.settings); err != nil {
		return err
	}
	if err := r.readSecrets(); err != nil {
		return err
	}
	r.network, err = grants.NewNetwork(r.settings.Network, r.snap.Config.UpstreamProxy)
	return err
}

// openWorkspace opens a named workspace, and lowers the disk limit to the room
// in it. A run in a full one can still delete.
func (r *run) openWorkspace() (err error) {
	if r.request.Workspace == "" {
		return nil
	}
	if r.workspace, err = r.service.state.Workspaces.Open(r.caller.Profile, r.request.Workspace); err != nil {
		return err
	}
	quota := r.snap.Config.Workspaces.Quota
	room := r.workspace.Room(quota)
	// Each run can overshoot a little, and that must not add up for ever.
	if room < -quota {
		return refusal.TooLarge.Errorf("quota_exceeded", "the workspace holds over twice its quota (workspaces.quota); delete files through the file API, or the workspace")
	}
	if room < r.limits.Disk {
		r.limits.Disk, r.nearQuota = max(room, 1), true
	}
	return nil
}

// addArguments completes the commands. The operator's host paths become
// container paths.
func (r *run) addArguments() {
	if cwd, err := os.Getwd(); r.local != nil && !r.local.LiteralArgs && err == nil {
		var unmounted []string
		r.record.Args, unmounted = r.plan.TranslateArgs(r.request.Args, cwd)
		if len(unmounted) > 0 {
			r.hints = append(r.hints, unmountedHint(unmounted[0]))
		}
	}
	for i, command := range r.commands {
		r.commands[i] = slices.Concat(command, r.record.Args)
	}
}
