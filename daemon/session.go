package daemon

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/state"
	"skilld/internal/refusal"
)

// Session is the service as one caller may use it, under the configuration
// that was in force when it began. Its methods are those of the Go client.
type Session struct {
	service *Service
	snap    *state.Snapshot
	caller  audit.Caller
	local   *Local // nil for a caller at a door, who knows no host path
	folder  string // a host folder in place of the workspace's working folder
}

// Peer is a caller at a door.
type Peer struct {
	Door  string
	UID   *uint32
	Token string
	// Remote is for a caller on TCP, whom only a token identifies.
	Remote bool
}

// Local is the operator at the command line.
type Local struct {
	Profile string
	// Dir is a host folder to work in, in place of the workspace's.
	Dir string
	// LiteralArgs passes arguments as they are, even those that name a host path.
	LiteralArgs bool
}

// Identify finds a caller's profile, or refuses the caller.
func (s *Service) Identify(peer Peer) (*Session, error) {
	session := &Session{service: s, snap: s.snapshot(), caller: audit.Caller{UID: peer.UID, Door: peer.Door}}
	var err error
	session.caller.Profile, err = identify(session.snap, peer)
	if err == nil {
		return session, nil
	}
	if peer.Remote && !strangers.Allow() {
		return nil, err
	}
	return nil, session.refuse(audit.Record{}, err)
}

// strangers limits the records of unknown remote callers, or anyone who reaches
// the port could push the audit log's history out.
var strangers = rate.NewLimiter(rate.Every(10*time.Second), 30)

func identify(g *state.Snapshot, peer Peer) (string, error) {
	switch {
	case !peer.Remote:
	case peer.Token == "":
		return "", refusal.Unauthenticated.Errorf("unknown_caller", "send a profile's token, as `Authorization: Bearer TOKEN`")
	// Without profiles, the configuration lets everybody in.
	case len(g.Config.TokenFiles()) == 0:
		return "", refusal.Unauthenticated.Errorf("invalid_token", "the bearer token belongs to no profile")
	}
	return g.Config.Identify(*cmp.Or(peer.UID, new(uint32)), peer.UID != nil, peer.Token)
}

// Local returns a session of the operator, who may take any profile.
func (s *Service) Local(local Local) (_ *Session, err error) {
	session := &Session{service: s, snap: s.snapshot(), local: &local}
	session.caller = audit.Caller{Profile: cmp.Or(local.Profile, config.DefaultProfile), UID: new(uint32(os.Getuid())), Door: "cli"}
	if local.Dir != "" {
		if local.Dir, err = filepath.Abs(local.Dir); err != nil {
			return nil, err
		}
		session.folder = local.Dir
	}
	return session, session.snap.Config.CheckProfile(session.caller.Profile)
}

// Delegate returns a session for an agent that the operator started. It has the
// profile and folder that the operator chose, and is otherwise a caller at a door.
func (s *Service) Delegate(door string, local Local) (*Session, error) {
	session, err := s.Local(local)
	if err != nil {
		return nil, err
	}
	session.local, session.caller.Door = nil, door
	return session, nil
}

// Profile returns the name of the caller's profile.
func (s *Session) Profile() string { return s.caller.Profile }

func (s *Session) dir() string { return s.folder }

func (s *Session) skills() *state.View { return s.snap.View(s.caller.Profile) }

// Refused records a request that a door turned down by itself.
func (s *Session) Refused(err error) error { return s.refuse(audit.Record{}, err) }

// refuse records a refusal, and returns the error as this caller may see it.
func (s *Session) refuse(record audit.Record, err error) error {
	record.Event, record.Caller, record.Error = audit.Refusal, s.caller, err.Error()
	_, record.ErrorCode = refusal.Of(err)
	s.service.state.Record(record)
	s.service.state.Log.Debug("refused", "profile", s.caller.Profile, "code", record.ErrorCode, "error", err)
	return s.public(err)
}

// public keeps host paths from a caller at a door. The log has the whole text.
func (s *Session) public(err error) error {
	if err == nil || s.local != nil || errors.Is(err, context.Canceled) {
		return err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		if refusal.Code(err) != refusal.BackendUnavailable {
			s.service.state.Log.Error("the state disk is full", "error", err)
			return refusal.Unavailable.Errorf("no_space", "the daemon's disk is full; remove workspaces or files, and try again")
		}
	}
	class, code := refusal.Of(err)
	if _, private := errors.AsType[refusal.HostError](err); !private && class != refusal.Internal {
		return err
	}
	s.service.state.Log.Error("cannot serve a request", "profile", s.caller.Profile, "code", code, "error", err)
	if class != refusal.Internal {
		class = refusal.Unavailable
	}
	return class.Errorf(code, "the daemon's host or configuration is at fault, not the request; the operator finds the cause (%s) in the daemon's log", code)
}
