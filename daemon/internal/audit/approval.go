package audit

import "time"

// BySkilld is the Via of a denial that no approver gave.
const BySkilld = "skilld"

// Unanswered is the Reason of a denial because skilld stopped or died.
const Unanswered = "skilld stopped before an answer came"

// Approval is a question to an approver and, in an [ApprovalDecision], its answer.
type Approval struct {
	ID        string    `json:"id"`
	Operation string    `json:"operation"`
	Path      string    `json:"path"`
	Rule      string    `json:"rule"`
	Expires   time.Time `json:"expires"`
	Decision  string    `json:"decision,omitempty"`
	Scope     string    `json:"scope,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	By        *Caller   `json:"by,omitempty"`  // who decided
	Via       string    `json:"via,omitempty"` // api, terminal, elicitation or skilld
}
