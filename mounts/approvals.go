package mounts

import "skilld/mounts/internal/guard"

// Approver decides the operations that an interrupt rule holds.
type Approver = guard.Approver

// ErrPending is an [Approver]'s error for what it has no answer to yet.
const ErrPending = guard.Pending

// SetApprover has the gates of [Plan.Mounts] hold what an interrupt rule matches until a
// has answered. Without an approver such a rule denies.
func (p *Plan) SetApprover(a Approver) { p.approvals.Set(a) }

// SetFileApprover is [Plan.SetApprover] for the plan's file methods. They do not wait: one
// that returns [ErrPending] has changed nothing, and is to be called again after the answer.
func (p *Plan) SetFileApprover(a Approver) { p.fileApprovals.Set(a) }
