package run

import (
	"context"

	"skilld/daemon/internal/resolve"
	"skilld/internal/refusal"
)

// attachment is a connection to a port, or a terminal outside a session. Either can
// last as long as a session does, so it too ends when its caller loses the right to it.
type attachment struct {
	lost       func() string // why it must end, or nothing
	end        func()
	terminalOf string // the profile, for a terminal
}

// attachLocked has [Sessions.Check] watch a, until detach is called.
func (all *Sessions) attachLocked(a *attachment) (detach func()) {
	if all.attached == nil {
		all.attached = map[*attachment]bool{}
	}
	all.attached[a] = true
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.attached, a)
	}
}

// attachTerminal counts a terminal that has a session's lifetime toward sessions.max.
func (all *Sessions) attachTerminal(spec *resolve.Spec, cancel context.CancelFunc) (detach func(), err error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	profile := spec.Caller.Identity.Profile
	if count := all.countLocked(profile); count >= spec.Caller.Snapshot.Config.Sessions(profile).Max {
		return nil, refusal.Busy.Errorf("session_limit", "the profile has %d sessions and terminals open, which is its sessions.max; "+
			"end one, open the terminal in a session, or give it a timeout of at most %v", count, spec.Settings.Limits.Timeout)
	}
	return all.attachLocked(&attachment{lost: spec.Lost, end: cancel, terminalOf: profile}), nil
}

// countLocked returns how much of its sessions.max a profile takes.
func (all *Sessions) countLocked(profile string) (count int) {
	for _, s := range all.open {
		if s.profile == profile {
			count++
		}
	}
	for a := range all.attached {
		if a.terminalOf == profile {
			count++
		}
	}
	return count
}
