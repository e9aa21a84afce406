// Package pausable has a timer that does not count the time for which its work is paused.
package pausable

import (
	"sync"
	"time"
)

// recheck keeps a timer from spinning through a pause that began just before its end.
const recheck = 10 * time.Millisecond

// AfterFunc calls f in a goroutine once timeout has passed since began, not counting what
// paused returns: the sum of all pauses so far, of which one may be under way. It may be nil.
func AfterFunc(began time.Time, timeout time.Duration, paused func() time.Duration, f func()) (stop func() bool) {
	if paused == nil {
		return time.AfterFunc(timeout-time.Since(began), f).Stop
	}
	var mu sync.Mutex
	var timer *time.Timer
	over := false
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(timeout-time.Since(began), func() {
		mu.Lock()
		left := timeout - (time.Since(began) - paused())
		due := !over && left <= 0
		if over = over || due; !over {
			timer.Reset(max(left, recheck))
		}
		mu.Unlock()
		if due {
			f()
		}
	})
	return func() (stopped bool) {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		stopped, over = !over, true
		return stopped
	}
}
