package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/workspace"
	"skilld/internal/refusal"
	"skilld/mounts"
	"skilld/sandbox"
)

// trial describes the sandbox of a try. It has no network and no secrets.
type trial struct {
	settings config.Settings
	packages []wanted // those that are prepared get mounted
	gate     bool
}

// try runs a program of skilld's choosing with the caller's mounts, and returns
// its output. With gate set, all goes through a gate that has no rules.
func (s *Session) try(ctx context.Context, b *backend, gate bool, args ...string) (string, *prepared, error) {
	return s.tryWith(ctx, b, trial{settings: s.snap.Config.Resolve(s.caller.Profile, "", ""), gate: gate}, args)
}

func (s *Session) tryWith(ctx context.Context, b *backend, t trial, args []string) (string, *prepared, error) {
	w, err := s.service.state.Workspaces.Ephemeral(s.caller.Profile, workspace.NewRunID())
	if err != nil {
		return "", nil, err
	}
	defer s.service.state.Release(w)
	layout, err := s.snap.Layout(s.skills(), t.settings, w, "")
	if err != nil {
		return "", nil, refusal.HostError{Err: err}
	}
	if layout.ForceGate = t.gate; t.gate {
		layout.Rules = nil
	}
	p, err := s.prepareOn(ctx, b, t.settings.Image, layout, func(p *prepared) error {
		_, err := s.attachPackages(ctx, b, p, t.packages, false)
		return err
	})
	if err != nil {
		return "", nil, err
	}
	defer s.service.discard(p)
	stdout, stderr := &capture{limit: 1 << 10}, &capture{limit: 1 << 10}
	result, err := p.box.Run(ctx, sandbox.Process{
		Commands: [][]string{args}, Env: p.env.List(), Dir: mounts.WorkspaceDir, Stdout: stdout, Stderr: stderr,
		Limits: sandbox.Limits{Timeout: 30 * time.Second, Memory: 256 << 20, CPUs: 1, PIDs: 64, Disk: 1 << 20},
	})
	if err == nil && result.Status != sandbox.OK {
		err = errors.New(strings.TrimSpace(fmt.Sprintf("%s: %s: %s", args[0], result.Status, stderr.bytes())))
	}
	return string(stdout.bytes()), p, err
}
