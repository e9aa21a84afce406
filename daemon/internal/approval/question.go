package approval

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"skilld/client"
	"skilld/daemon/internal/audit"
)

const noApprover = "there is no approver to ask: it takes another profile with `approver: true` on a daemon, " +
	"a terminal for `skilld run` without --socket, or approvals.elicit and an MCP client that can ask its user"

// question is one approval, from the first ask to the end of its run.
type question struct {
	client.Approval
	asker   *Asker
	subject subject
	expiry  string // the cause of a denial at Expires

	settling sync.Once
	settled  chan struct{} // closed when verdict is set
	verdict  verdict

	done       chan struct{} // closed when the next two are set
	err        error         // nil if it is allowed
	unrecorded error
}

// verdict is an answer, and who gave it. Nobody did if skilld denied by itself.
type verdict struct {
	client.Answer
	by    *audit.Caller
	via   string
	ended bool // the run did
}

func denial(cause string) verdict {
	return verdict{Answer: client.Answer{Decision: client.DecisionDeny, Reason: cause}, via: audit.BySkilld}
}

func (v verdict) err() error {
	switch {
	case v.Decision == client.DecisionAllow:
		return nil
	case v.ended:
		return ErrEnded
	case v.by == nil:
		return errors.New(v.Reason)
	case v.Reason != "":
		return fmt.Errorf("an approver denied it, saying %q", v.Reason)
	}
	return errors.New("an approver denied it")
}

// settle reports whether v is the first verdict, which is the one that counts.
func (q *question) settle(v verdict) (first bool) {
	q.settling.Do(func() {
		q.verdict, first = v, true
		close(q.settled)
	})
	return first
}

func (q *question) isSettled() bool {
	select {
	case <-q.settled:
		return true
	default:
		return false
	}
}

// live is the whole life of a question.
func (q *question) live() {
	const unrecorded = "the approval cannot be recorded in the audit log"
	defer q.asker.finish(q)
	if q.unrecorded = q.store(audit.ApprovalRequest, verdict{}); q.unrecorded != nil {
		q.settle(denial(unrecorded))
	}
	q.await()
	q.verdict.Reason = q.asker.Redact(q.verdict.Reason)
	q.err = q.verdict.err()
	if q.unrecorded = errors.Join(q.unrecorded, q.store(audit.ApprovalDecision, q.verdict)); q.unrecorded != nil {
		q.err = errors.New(unrecorded)
	}
}

// await returns when the question is settled.
func (q *question) await() {
	a := q.asker
	if a.Hides != nil && a.Hides(q.subject.path) {
		q.settle(denial("one of the request's secrets would hide a part of the question from the approver"))
	}
	if a.Person == nil && !a.HasApprover() {
		q.settle(denial(noApprover))
	}
	if !q.Expires.After(q.Asked) {
		q.settle(denial(q.expiry))
	}
	if q.isSettled() {
		return
	}
	if cause := a.board.post(q); cause != "" {
		q.settle(denial(cause))
		return
	}
	defer a.board.remove(q)
	var prompting sync.WaitGroup
	defer prompting.Wait()
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	if a.Person != nil {
		prompting.Go(func() { q.prompt(ctx) })
	}
	select {
	case <-q.settled:
	case <-ctx.Done():
		v := denial(ErrEnded.Error())
		v.ended = true
		q.settle(v)
	case <-time.After(q.Expires.Sub(q.Asked)):
		q.settle(denial(q.expiry))
	}
}

func (q *question) prompt(ctx context.Context) {
	a := q.asker
	answer, err := a.Person.Ask(ctx, q.Approval)
	if err == nil {
		answer, err = check(answer)
	}
	if err == nil {
		q.settle(verdict{Answer: answer, by: &a.Record.Caller, via: a.Person.Via})
	} else if ctx.Err() == nil && !a.HasApprover() {
		q.settle(denial(fmt.Sprintf("there is no approver to ask: %.200v", err)))
	}
}

func (q *question) store(event audit.Event, v verdict) error {
	r := q.asker.Record
	return q.asker.Store(audit.Record{
		Event: event, RunID: r.RunID, Session: r.Session, Caller: r.Caller, Skill: r.Skill, Workspace: r.Workspace,
		Approval: &audit.Approval{
			ID: q.ID, Operation: q.Operation, Path: q.Path, Rule: q.Rule, Expires: q.Expires,
			Decision: v.Decision, Scope: v.Scope, Reason: v.Reason, By: v.by, Via: v.via,
		},
	})
}
