package guard

import (
	"sync/atomic"
	"syscall"

	"skilld/policy"
)

// Pending says that an operation waits for an approver, and is to be judged again after
// the next answer. No system call returns that number.
const Pending = syscall.Errno(511)

// Approver decides what an interrupt rule holds. Its methods never block.
type Approver interface {
	// Ask returns nil for what is allowed, [Pending] until there is an answer, or else
	// why it is denied.
	Ask(op policy.Operation, path, rule string) error
	// Answers returns a number that changes whenever a pending operation may have its answer.
	Answers() uint64
}

// Approvals holds the approver of guards that are made before their run is known. With
// none, and in a nil one, an interrupt rule denies. It is safe for concurrent use.
type Approvals struct{ approver atomic.Pointer[Approver] }

// Set names the approver.
func (a *Approvals) Set(approver Approver) { a.approver.Store(&approver) }

func (a *Approvals) get() Approver {
	if a == nil || a.approver.Load() == nil {
		return nil
	}
	return *a.approver.Load()
}

// Answers is the approver's, or zero.
func (a *Approvals) Answers() uint64 {
	if approver := a.get(); approver != nil {
		return approver.Answers()
	}
	return 0
}

// approve judges what an interrupt rule holds.
func (g *Guard) approve(d policy.Decision) error {
	cause := "it needs an approval, which cannot be asked for this kind of operation"
	if approver := g.Approvals.get(); approver != nil {
		err := approver.Ask(d.Operation, d.Path, d.By.String())
		if err == nil || err == Pending { //nolint:errorlint // never wrapped
			return err
		}
		cause = err.Error()
	}
	return g.refuse(syscall.EACCES, d.Operation, d.Path, d.By.String()+": "+cause)
}
