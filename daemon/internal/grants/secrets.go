// Package grants holds what a run is given beyond its files: variables, secrets
// and network. Each comes with its guard. A variable must not steer a loader, a
// secret is redacted from all that leaves the run, and the network is reached
// only through a proxy that knows the granted hosts.
package grants

import (
	"slices"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/redact"
)

// Secrets are those of one run. The embedded set redacts them from text.
type Secrets struct {
	redact.Set
	// Env holds the values that the script gets, by name.
	Env map[string]string
}

// Add gives the script a secret, and has it redacted.
func (s *Secrets) Add(name, value string) {
	if s.Env == nil {
		s.Env = map[string]string{}
	}
	s.Env[name], s.Set = value, s.With(value)
}

// RedactRecord returns a record with no secret in what the caller or the script chose.
func (s Secrets) RedactRecord(record audit.Record) audit.Record {
	if len(s.Env) == 0 {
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
	if err == nil || len(s.Env) == 0 {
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
