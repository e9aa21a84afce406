package daemon

import (
	"context"
	"errors"
	"time"

	"skilld/client"
	"skilld/daemon/internal/approval"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/event"
	"skilld/internal/refusal"
	"skilld/mounts"
)

// Approvals lists what the caller may decide. If nothing waits, it waits that long for something to.
func (s *Session) Approvals(ctx context.Context, wait time.Duration) (*client.ApprovalList, error) {
	approver, err := s.approver()
	if err != nil {
		return nil, err
	}
	list := s.service.runner.Approvals.List(ctx, approver, wait)
	// A reload may have come meanwhile.
	if now, err := s.caller.Now(); err != nil || now.Identity.Profile != s.Profile() || !now.Snapshot.Config.Approver(s.Profile()) {
		list = list[:0]
	}
	return &client.ApprovalList{Approvals: list}, nil
}

// Decide answers an approval of another profile's.
func (s *Session) Decide(_ context.Context, id string, answer client.Answer) (*client.Decided, error) {
	approver, err := s.approver()
	if err != nil {
		return nil, err
	}
	decided, err := s.service.runner.Approvals.Decide(approver, id, answer)
	if err != nil {
		return nil, s.Refused(err)
	}
	return decided, nil
}

func (s *Session) approver() (approval.Approver, error) {
	if !s.service.options.LongLived {
		return approval.Approver{}, refusal.Invalid.Errorf("daemon_required", "approvals wait in a daemon; give its --socket, and an approver's $SKILLD_TOKEN")
	}
	return s.caller.Approver()
}

// Prompt asks a person. It is called concurrently, with the approval in words that are safe
// to show, and must return when its context ends. An error leaves the answer to other approvers.
type Prompt func(ctx context.Context, a client.Approval, words string) (client.Answer, error)

// WithPrompt returns a session whose approvals also go to a person at the caller's side. That
// is for the operator, and for a profile with approvals.elicit. Any other session stays as it is.
func (s *Session) WithPrompt(prompt Prompt) *Session {
	via := "terminal"
	if !s.caller.Operator {
		if via = "elicitation"; !s.caller.Snapshot.Config.Approvals(s.Profile()).Elicit {
			return s
		}
	}
	with, caller := *s, *s.caller
	caller.Person = &approval.Person{Via: via, Ask: func(ctx context.Context, a client.Approval) (client.Answer, error) {
		return prompt(ctx, a, approval.Describe(a))
	}}
	with.caller = &caller
	return &with
}

// approved makes a use of a plan's file methods wait for the approvals that it needs. They
// hold for that one request.
func (s *Session) approved(ctx context.Context, workspace string, use func(*mounts.Plan) error) func(*mounts.Plan) error {
	return func(plan *mounts.Plan) error {
		waiter := approval.WaiterOf(ctx)
		if waiter == nil {
			return use(plan)
		}
		options := s.caller.Asking(audit.Record{Workspace: workspace})
		options.Redact = func(text string) string { return text }
		options.Store = func(record audit.Record) error { return s.caller.State.Events.Authorize(event.Event{Record: record}) }
		asker := s.service.runner.Approvals.NewAsker(ctx, options)
		defer asker.Close()
		plan.SetFileApprover(asker)
		for {
			if err := use(plan); !errors.Is(err, mounts.ErrPending) {
				return err
			}
			if err := waiter(asker.WaitForAll); err != nil {
				return err
			}
		}
	}
}
