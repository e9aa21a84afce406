package resolve

import (
	"slices"

	"skilld/daemon/internal/approval"
	"skilld/daemon/internal/audit"
	"skilld/internal/refusal"
	"skilld/policy"
)

// Asks reports whether anything of the run can wait for an approver.
func (s *Spec) Asks() bool {
	interrupts := func(r policy.Rule) bool { return r.Mode == policy.Interrupt }
	return s.Settings.Approve || s.Settings.Network.Ask || slices.ContainsFunc(s.Settings.Permissions, interrupts)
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
