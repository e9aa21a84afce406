// Package grants holds what a run is given beyond its files: variables, secrets
// and network. Each comes with its guard. A variable must not steer a loader, a
// secret is kept outside the sandbox or redacted from all that leaves it, and the
// network is reached only through a proxy that knows the granted hosts.
package grants

import (
	"slices"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/inject"
	"skilld/daemon/internal/redact"
)

// Secrets are those of one run. The embedded set redacts them from text.
type Secrets struct {
	redact.Set
	// Env holds the values that the script gets, by name.
	Env map[string]string
	// Injected are those for which it gets a placeholder.
	Injected []inject.Secret
}

// AddInjected gives the script a placeholder. The value is redacted too, should it get in some other way.
func (s *Secrets) AddInjected(secret config.Secret, value string) {
	s.Set = s.WithWhole(value)
	s.Injected = append(s.Injected, inject.Secret{
		Name: secret.Name, Value: value, Placeholder: inject.NewPlaceholder(value), Hosts: secret.Hosts, PlainHTTP: secret.PlainHTTP,
	})
}

// SetPlaceholders sets the variables that stand for the injected secrets.
func (s Secrets) SetPlaceholders(env Env) {
	for _, secret := range s.Injected {
		env[secret.Name] = secret.Placeholder
	}
}

func (s Secrets) none() bool { return len(s.Env)+len(s.Injected) == 0 }

// Add gives the script a secret, and has it redacted.
func (s *Secrets) Add(name, value string) {
	if s.Env == nil {
		s.Env = map[string]string{}
	}
	s.Env[name], s.Set = value, s.With(value)
}

// RedactRecord returns a record with no secret in what the caller or the script chose.
func (s Secrets) RedactRecord(record audit.Record) audit.Record {
	if s.none() {
		return record
	}
	for _, list := range []*[]string{&record.Args, &record.EnvNames, &record.SecretNames} {
		*list = slices.Clone(*list)
		for i, item := range *list {
			(*list)[i] = s.String(item)
		}
	}
	for _, text := range []*string{&record.Skill, &record.Script, &record.Command, &record.Workspace} {
		*text = s.String(*text)
	}
	return record
}

// RedactError returns err with no secret in its message.
func (s Secrets) RedactError(err error) error {
	if err == nil || s.none() {
		return err
	}
	return redactedError{error: err, message: s.String(err.Error())}
}

// redactedError wraps an error, with secrets removed from its message.
type redactedError struct {
	error
	message string
}

func (e redactedError) Error() string { return e.message }
func (e redactedError) Unwrap() error { return e.error }
