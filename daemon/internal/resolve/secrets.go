package resolve

import (
	"maps"
	"slices"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/state"
	"skilld/internal/refusal"
	"skilld/skills"
)

const maxSecrets = 64

// checkSecrets refuses a request's secrets for their shape. It repeats no value.
func checkSecrets(secrets, env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if err := grants.CheckVariable(name); err != nil {
			return err
		}
		_, inEnv := env[name]
		switch {
		case inEnv:
			return invalidRequest("%.80s is in both env and secrets", name)
		case secrets[name] == "":
			return invalidRequest("the secret %.80s is empty", name)
		}
	}
	return nil
}

// CheckGrantee refuses what was granted to a name while two skills claim it:
// either may be the one that took the other's.
func CheckGrantee(v *state.View, skill *skills.Skill, settings config.Settings) error {
	if !settings.GrantedByName() {
		return nil
	}
	for _, other := range slices.Concat(v.All.Skills, v.All.Failed) {
		if other.Name == skill.Name && other.Dir != skill.Dir {
			return refusal.Conflict.Errorf("grant_ambiguous",
				"network or secrets are granted to the name %q, and more than one skill has that name; the operator must grant them to one source/folder instead", skill.Name)
		}
	}
	return nil
}

// takeSecrets comes before all else, so that no refusal records one of the
// request's. A request with too much of them is recorded without its words.
func (s *Spec) takeSecrets() error {
	tooLong := func(value string) bool { return len(value) > config.MaxSecretSize }
	if len(s.Request.Secrets) > maxSecrets || slices.ContainsFunc(slices.Collect(maps.Values(s.Request.Secrets)), tooLong) {
		s.Record = audit.Record{RunID: s.Record.RunID}
		return tooLarge("a request is limited to %d secrets of %d KiB each", maxSecrets, config.MaxSecretSize>>10)
	}
	for name, value := range s.Request.Secrets {
		s.Secrets.Add(name, value)
	}
	return nil
}

// readSecrets adds those that the operator granted.
func (s *Spec) readSecrets() error {
	for _, secret := range s.Settings.Secrets {
		value, err := secret.Value()
		if err != nil {
			return refusal.Unavailable.Errorf("secret_unavailable", "the secret %s of the skill %s is missing: %w", secret.Name, s.Skill.Name, err)
		}
		_, inSecrets := s.Request.Secrets[secret.Name]
		_, inEnv := s.Env[secret.Name]
		if secret.Injected() {
			s.Secrets.AddInjected(secret, value)
			s.Record.Placeholders = append(s.Record.Placeholders, secret.Name)
		} else {
			s.Secrets.Add(secret.Name, value)
		}
		if inSecrets || inEnv {
			return refusal.Forbidden.Errorf("env_not_allowed", "a request cannot set %s: the operator has granted it to this skill", secret.Name)
		}
	}
	s.Record.SecretNames = slices.AppendSeq(slices.Clone(s.Record.Placeholders), maps.Keys(s.Secrets.Env))
	slices.Sort(s.Record.SecretNames)
	return nil
}

// Injects reports whether the run's proxy puts secrets into requests, for which its sandbox needs an authority.
func (s *Spec) Injects() bool { return s.Network != nil && len(s.Secrets.Injected) > 0 }

// Guarded reports whether the run has something that code planted by another
// run must not get at. A command never is: it must not reach the HOME of one that is.
func (s *Spec) Guarded() bool {
	return s.Script != "" && (s.Settings.Granted() || len(s.Request.Secrets) > 0)
}

// checkConfiguredEnv covers what the check at load cannot know: a request's secrets,
// and a skill that has one entry by its name and another by its folder.
func (s *Spec) checkConfiguredEnv() error {
	if !s.Guarded() {
		return nil
	}
	for _, v := range s.Settings.Env {
		if err := grants.CheckConfigured(v.Name, v.Value, true); err != nil {
			return refusal.Forbidden.Errorf("env_not_allowed", "the operator's env does not suit this run: %w", err)
		}
	}
	return nil
}
