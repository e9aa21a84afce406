package daemon

import (
	"context"

	"skilld/client"
	"skilld/daemon/internal/diagnose"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/internal/version"
)

// Finding is one result of [Service.CheckPolicy] or [Session.Doctor].
type Finding = diagnose.Finding

// Health reports the backend that runs scripts, or why none can.
func (s *Service) Health(ctx context.Context) (health *client.Health, err error) {
	err = s.runner.Provisioner.Backends.Try(func(b *provision.Backend) error {
		features, err := b.Check(ctx, s.snapshot().Config)
		health = &client.Health{Status: "ok", Version: version.String(), Backend: b.Name, EnforcedBy: features.EnforcedBy}
		return err
	})
	return health, err
}

// Announce is for a daemon's start. It tries a real sandbox, which settles the
// choice of backend, and logs what the operator should know.
func (s *Service) Announce(ctx context.Context) {
	operator, _ := resolve.Operator(s.state, "") // the default profile always exists
	diagnose.Announce(ctx, &s.runner, operator)
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.setCapacity(s.snapshot().Config.Capacity)
}

// CheckPolicy looks for rules that do not do what they seem to, and runs the
// configuration's `expect` assertions.
func (s *Service) CheckPolicy() ([]Finding, error) { return diagnose.CheckPolicy(s.state) }

// Doctor tries real sandboxes, and says what works and the remedy for the rest.
// A finding is an error only if it keeps scripts from running as configured.
func (s *Session) Doctor(ctx context.Context) []Finding {
	return diagnose.Doctor(ctx, &s.service.runner, s.caller)
}

// Readiness says whether a skill has what its files ask for. It asks inside a
// sandbox, since the host may have what the image lacks. It installs nothing.
func (s *Session) Readiness(ctx context.Context, name string) (*client.Readiness, error) {
	readiness, err := diagnose.Readiness(ctx, &s.service.runner, s.caller, name)
	return readiness, s.caller.Public(err)
}
