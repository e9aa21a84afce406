package supervise

import (
	"context"
	"sync/atomic"
	"time"
)

// checkAtRestEvery is how often a process that does nothing is still measured.
const checkAtRestEvery = time.Minute

// rest tells the monitors whether the process is idle. A nil one never is.
type rest struct{ until atomic.Pointer[chan struct{}] }

func followIdle(running context.Context, idle <-chan bool) *rest {
	if idle == nil {
		return nil
	}
	r := &rest{}
	go func() {
		for {
			select {
			case <-running.Done():
				return
			case atRest := <-idle:
				var next *chan struct{}
				if atRest {
					next = new(make(chan struct{}))
				}
				if last := r.until.Swap(next); last != nil {
					close(*last)
				}
			}
		}
	}()
	return r
}

// woken returns nil unless the process is idle, and else a channel that is closed when that ends.
func (r *rest) woken() <-chan struct{} {
	if r == nil {
		return nil
	}
	if until := r.until.Load(); until != nil {
		return *until
	}
	return nil
}
