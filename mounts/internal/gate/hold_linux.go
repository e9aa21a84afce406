package gate

import (
	"bytes"
	"slices"

	"skilld/mounts/internal/guard"
)

// held are the requests that wait for an approver. The loop serves others meanwhile. Each
// has changed nothing so far, and is judged from the start once there is an answer.
type held struct {
	approvals *guard.Approvals
	requests  [][]byte
	answers   uint64 // their count when the requests were last judged
}

func (l *loop) hold(request []byte) { l.held.requests = append(l.held.requests, bytes.Clone(request)) }

// resume judges the held requests again, if an answer has come.
func (l *loop) resume() {
	if len(l.held.requests) == 0 {
		return
	}
	if answers := l.held.approvals.Answers(); answers != l.held.answers {
		requests := l.held.requests
		l.held.requests, l.held.answers = nil, answers
		for _, request := range requests {
			l.answer(request)
		}
	}
}

// withdraw takes a request from a list, and reports whether it was there.
func withdraw(requests *[][]byte, unique uint64) bool {
	before := len(*requests)
	*requests = slices.DeleteFunc(*requests, func(request []byte) bool { return header(request).Unique == unique })
	return len(*requests) < before
}
