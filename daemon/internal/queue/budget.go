package queue

import "sync"

// Budget shares an amount between profiles, for what cannot wait in a queue. A
// profile may have as much as it leaves free: one alone gets half, and there is
// room for the next. The zero value is ready, and safe for concurrent use.
type Budget struct {
	mu    sync.Mutex
	taken map[string]int64
	total int64
}

// Take takes an amount from a budget of the given size, if the profile may.
func (b *Budget) Take(profile string, amount, size int64) (release func(), ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.taken[profile]+amount > size-b.total-amount {
		return nil, false
	}
	if b.taken == nil {
		b.taken = map[string]int64{}
	}
	b.taken[profile] += amount
	b.total += amount
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.taken[profile] -= amount
		b.total -= amount
	}, true
}
