package daemon

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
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
func checkSecrets(secrets, env map[string]string, command bool) error {
	if command && len(secrets) > 0 {
		return refusal.Forbidden.Errorf("secrets_not_allowed", "secrets are for a skill's script; a command cannot have any")
	}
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

// checkGrantee refuses what was granted to a name while two skills claim it:
// either may be the one that took the other's.
func checkGrantee(v *state.View, skill *skills.Skill, settings config.Settings) error {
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
func (r *run) takeSecrets() error {
	r.secrets = grants.Secrets{}
	tooLong := func(value string) bool { return len(value) > config.MaxSecretSize }
	if len(r.request.Secrets) > maxSecrets || slices.ContainsFunc(slices.Collect(maps.Values(r.request.Secrets)), tooLong) {
		r.record = audit.Record{RunID: r.record.RunID}
		return tooLarge("a request is limited to %d secrets of %d KiB each", maxSecrets, config.MaxSecretSize>>10)
	}
	for name, value := range r.request.Secrets {
		r.secrets.Add(name, value)
	}
	return nil
}

// readSecrets adds those that the operator granted.
func (r *run) readSecrets() error {
	for _, secret := range r.settings.Secrets {
		value, err := secret.Value()
		if err != nil {
			return refusal.Unavailable.Errorf("secret_unavailable", "the secret %s of the skill %s is missing: %w", secret.Name, r.skill.Name, err)
		}
		_, inSecrets := r.request.Secrets[secret.Name]
		_, inEnv := r.request.Env[secret.Name]
		if r.secrets.Add(secret.Name, value); inSecrets || inEnv {
			return refusal.Forbidden.Errorf("env_not_allowed", "a request cannot set %s: the operator has granted it to this skill", secret.Name)
		}
	}
	r.record.SecretNames = slices.Sorted(maps.Keys(r.secrets.Env))
	return nil
}

// guarded reports whether the run has something that code planted by another
// run must not get at.
func (r *run) guarded() bool { return r.settings.Granted() || len(r.request.Secrets) > 0 }

// privateHome gives a guarded skill a HOME of its own in a kept workspace. Too
// many programs load what they find there to tell each of them not to.
func (r *run) privateHome() (string, error) {
	if !r.guarded() {
		return r.workspace.Home, nil
	}
	home := filepath.Join(r.workspace.Dir, fmt.Sprintf("home-%.12x", sha256.Sum256([]byte(r.skill.ID()))))
	if err := os.MkdirAll(home, 0o700); err != nil {
		return "", err
	}
	return home, os.Chmod(home, 0o700) // an earlier run may have closed it
}
