package approval

import "context"

// Waiter is how a transport has a request of the file API wait for an approver. It gives up
// what other requests need, calls wait, and takes that again.
type Waiter func(wait func()) error

type waiterKey struct{}

// WithWaiter sets the waiter of a request. With a nil one the request asks nobody.
func WithWaiter(ctx context.Context, w Waiter) context.Context {
	return context.WithValue(ctx, waiterKey{}, w)
}

// WaiterOf returns the waiter of a request, which by default only waits.
func WaiterOf(ctx context.Context) Waiter {
	if w, set := ctx.Value(waiterKey{}).(Waiter); set {
		return w
	}
	return func(wait func()) error {
		wait()
		return nil
	}
}
