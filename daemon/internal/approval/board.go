// Package approval holds operations until an approver allows or denies them.
//
// Each run that can ask has an [Asker], which merges equal questions, remembers their
// answers for that run, and bounds their number and the time that they take. A question
// has a goroutine, which records it, puts it on the daemon's [Board] and before the run's
// [Person], takes the first answer, and records that before it takes effect. Whatever
// else ends a question denies it, with the cause.
package approval

import (
	"context"
	"slices"
	"sync"
	"time"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/internal/refusal"
)

const (
	// maxWaiting bounds the open questions of one profile. A run that waits to be approved
	// is in no queue, so nothing else would.
	maxWaiting = 128
	maxReason  = 1000
)

// Board has the open questions of all runs. The zero value is ready, and is safe for concurrent use.
type Board struct {
	mu      sync.Mutex
	open    []*question // the oldest first
	posted  chan struct{}
	stopped bool
}

// Approver is a caller whose profile may decide.
type Approver struct {
	audit.Caller
	// ByUID says that only its uid gave it that profile.
	ByUID bool
}

// mayDecide refuses whoever could be the run's caller, who may drop its token to be taken for another profile.
func (a Approver) mayDecide(caller audit.Caller) error {
	switch {
	case a.Profile == caller.Profile, a.ByUID && a.UID != nil && caller.UID != nil && *a.UID == *caller.UID:
		return refusal.Forbidden.Errorf("own_run", "nobody can decide for their own run; it takes an approver with another profile, and with a token or another uid")
	case a.ByUID && (a.UID == nil || caller.UID == nil):
		return refusal.Forbidden.Errorf("own_run", "this run came with no uid, as over TCP, so a uid cannot show that you are not its caller; use an approver's token")
	}
	return nil
}

// post returns why it cannot, or nothing.
func (b *Board) post(q *question) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	waiting := 0
	for _, other := range b.open {
		if other.Profile == q.Profile {
			waiting++
		}
	}
	switch {
	case b.stopped:
		return audit.Unanswered
	case waiting >= maxWaiting:
		return "too many operations of this profile wait for an approver already"
	}
	b.open = append(b.open, q)
	b.wake()
	return ""
}

func (b *Board) wake() {
	if b.posted != nil {
		close(b.posted)
		b.posted = nil
	}
}

func (b *Board) remove(q *question) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open = slices.DeleteFunc(b.open, func(other *question) bool { return other == q })
}

// Count returns the number of open questions.
func (b *Board) Count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.open)
}

// Stop denies the open questions, and all later ones.
func (b *Board) Stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true
	for _, q := range b.open {
		q.settle(denial(audit.Unanswered))
	}
	b.wake()
}

// List returns what an approver may decide. If there is nothing, it waits that long for something.
func (b *Board) List(ctx context.Context, a Approver, wait time.Duration) []client.Approval {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		list, posted := b.list(a)
		if len(list) > 0 || posted == nil {
			return list
		}
		select {
		case <-posted:
		case <-ctx.Done():
			return list
		}
	}
}

// list also returns a channel that the next question closes, or nil if none will come.
func (b *Board) list(a Approver) ([]client.Approval, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	list := []client.Approval{}
	for _, q := range b.open {
		if a.mayDecide(q.asker.Record.Caller) == nil && !q.isSettled() {
			list = append(list, q.Approval)
		}
	}
	if b.posted == nil && !b.stopped {
		b.posted = make(chan struct{})
	}
	return list, b.posted
}

// Decide answers a question, and returns once the answer is recorded and in force.
func (b *Board) Decide(a Approver, id string, answer client.Answer) (*client.Decided, error) {
	answer, err := check(answer)
	if err != nil {
		return nil, err
	}
	q := b.find(id)
	if q != nil {
		if err := a.mayDecide(q.asker.Record.Caller); err != nil {
			return nil, err
		}
	}
	if q == nil || !q.settle(verdict{Answer: answer, by: &a.Caller, via: "api"}) {
		return nil, refusal.NotFound.Errorf("approval_not_found", "no approval %.80q is waiting; it may have been answered or have expired, or its run has ended", id)
	}
	if <-q.done; q.unrecorded != nil {
		return nil, refusal.HostError{Err: q.unrecorded}
	}
	return &client.Decided{Approval: q.Approval, Answer: answer}, nil
}

func (b *Board) find(id string) *question {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.open, func(q *question) bool { return q.ID == id }); i >= 0 {
		return b.open[i]
	}
	return nil
}

// check returns an answer with its scope.
func check(a client.Answer) (client.Answer, error) {
	if a.Scope == "" {
		a.Scope = client.ScopePath
	}
	switch {
	case a.Decision != client.DecisionAllow && a.Decision != client.DecisionDeny:
		return a, refusal.Invalid.Errorf("invalid_request", `the decision must be "allow" or "deny", not %.80q`, a.Decision)
	case a.Scope != client.ScopePath && a.Scope != client.ScopeRule:
		return a, refusal.Invalid.Errorf("invalid_request", `the scope must be "path" or "rule", not %.80q`, a.Scope)
	case len(a.Reason) > maxReason:
		return a, refusal.Invalid.Errorf("invalid_request", "the reason is longer than %d bytes", maxReason)
	}
	return a, nil
}
