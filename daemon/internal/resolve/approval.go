package resolve

import (
	"maps"
	"slices"

	"skilld/daemon/internal/approval"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/redact"
	"skilld/internal/refusal"
	"skilld/policy"
)

// Asks reports whether anything of the run can wait for an approver.
func (s *Spec) Asks() bool {
	interrupts := func(r policy.Rule) bool { return r.Mode == policy.Interrupt }
	return s.Settings.Approve || s.Settings.Network.Ask || slices.ContainsFunc(s.Settings.Permissions, interrupts)
}

// OwnSecrets returns the request's secrets. The caller chooses them, and so what they redact.
func (s *Spec) OwnSecrets() (own redact.Set) {
	for _, value := range s.Request.Secrets {
		own = own.With(value)
	}
	return own
}

// checkShown refuses a run that an approver would not see whole.
func (s *Spec) checkShown() error {
	if len(s.Request.Secrets) == 0 || !s.Asks() {
		return nil
	}
	r, own := s.Record, s.OwnSecrets()
	shown := slices.Concat([]string{r.Skill, r.Script, r.Command, r.Workspace, s.Dir}, r.Args, r.EnvNames, slices.Collect(maps.Keys(s.Request.Secrets)))
	if slices.ContainsFunc(shown, func(text string) bool { return own.String(text) != text }) {
		return refusal.Forbidden.Errorf("secrets_not_allowed", "this run can need an approval, and a secret of the request would hide a part of its "+
			"command, arguments, folder or names from the approver; let the script read the secret from its variable, and pass what is not secret in env")
	}
	return nil
}

// Asking returns who may answer for the caller, and within which bounds. Store and Redact are left to set.
func (c *Caller) Asking(record audit.Record) approval.Options {
	record.Caller = c.Identity
	// An agent that the operator started has the service to itself, and no approver can reach that.
	served := c.State.LongLived && (c.credentials != nil || c.Operator)
	return approval.Options{
		Approvals: c.Snapshot.Config.Approvals(c.Identity.Profile), Record: record, Person: c.Person,
		HasApprover: func() bool { return served && c.State.Current.Load().Config.HasApproverFor(c.Identity.Profile) },
	}
}

// Approver returns the caller as one who decides for others, or records a refusal.
func (c *Caller) Approver() (approval.Approver, error) {
	if !c.Snapshot.Config.Approver(c.Identity.Profile) {
		return approval.Approver{}, c.Refuse(audit.Record{}, refusal.Forbidden.Errorf("not_approver",
			"the profile %q is no approver; that takes `approver: true` in a profile other than the run's", c.Identity.Profile))
	}
	return approval.Approver{Caller: c.Identity, ByUID: c.credentials != nil && c.credentials.Token == ""}, nil
}
