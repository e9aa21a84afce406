package run

import (
	"context"
	"iter"
	"sync"

	"skilld/daemon/internal/event"
)

// Handle is a run as its owner sees it. It is safe for concurrent use.
type Handle struct {
	id     string
	cancel context.CancelFunc
	done   chan struct{} // closed when the run has given up all that it held
	err    error

	mu     sync.Mutex
	events []event.Event
	more   chan struct{} // closed and replaced with each event
}

// ID returns the run's id, which its result and its audit records have too.
func (h *Handle) ID() string { return h.id }

// Cancel takes the run out of the queue, or ends its processes. It does not wait.
func (h *Handle) Cancel() { h.cancel() }

// Wait returns the run's RunEnd event with its report, or else an error that is fit for the caller.
func (h *Handle) Wait() (event.Event, error) {
	if <-h.done; h.err != nil {
		return event.Event{}, h.err
	}
	return h.events[len(h.events)-1], nil
}

// Events yields the run's events from the first on, until the run or the context
// ends. A slow reader delays nobody.
func (h *Handle) Events(ctx context.Context) iter.Seq[event.Event] {
	return func(yield func(event.Event) bool) {
		for seen, ended := 0, false; ; {
			h.mu.Lock()
			unseen, more := h.events[seen:], h.more
			h.mu.Unlock()
			for _, e := range unseen {
				if seen++; !yield(e) {
					return
				}
			}
			if ended {
				return
			}
			select {
			case <-more:
			case <-h.done:
				ended = true
			case <-ctx.Done():
				return
			}
		}
	}
}

func (h *Handle) add(e event.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, e)
	close(h.more)
	h.more = make(chan struct{})
}
