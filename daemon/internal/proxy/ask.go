package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// askGrace is how long an ask may take before it counts as waiting. One that was answered before takes no time.
const askGrace = 100 * time.Millisecond

// ask decides on a target that no grant matches. An approval counts for as much as a grant
// of "*" does, so none is asked for an address that it could not open.
func (p *Proxy) ask(client context.Context, t target) error {
	if p.Ask == nil {
		return denied{NotGranted}
	}
	if addr, notAddress := netip.ParseAddr(t.host); notAddress == nil {
		if err := p.checkAddress(addr, t.port); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancelCause(p.ctx)
	defer cancel(nil)
	defer time.AfterFunc(askGrace, func() {
		p.addWaiter(waiter{ctx, cancel})
		select {
		case <-client.Done():
			cancel(errors.New("the client hung up before an answer came"))
		case <-ctx.Done():
		}
	}).Stop()
	err := p.Ask(ctx, t.String())
	if err == nil || p.ctx.Err() != nil {
		return err
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return denied{AskRule + ": " + err.Error()}
}

// waiter is a connection that waits for an approver.
type waiter struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// addWaiter keeps most slots for granted hosts. Not every hang-up can be seen without reading
// what a client sent, so the oldest waiter makes room: it is the likeliest to be abandoned.
func (p *Proxy) addWaiter(w waiter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters = slices.DeleteFunc(append(p.waiters, w), func(w waiter) bool { return w.ctx.Err() != nil })
	if most := max(p.Connections/4, 1); len(p.waiters) > most {
		p.waiters[0].cancel(fmt.Errorf("only %d connections can wait for an approver, and this was the oldest", most))
	}
}
