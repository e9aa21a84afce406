// Package queue shares the daemon's capacity fairly between profiles.
//
// A [Queue] decides when a run may start: it bounds the runs at one time and the
// sum of their memory limits. The next turn goes to the profile with the fewest
// runs, and a full queue drops from the profile with the most waiting. A [Budget]
// has no waiting: it grants or refuses at once.
package queue

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/docker/go-units"

	"skilld/internal/refusal"
)

// Capacity is what the queue hands out.
type Capacity struct {
	Runs   int
	Memory int64
	// PerRun, unless it is zero, is what a larger memory limit is lowered to.
	PerRun  int64
	Waiting int
	Wait    time.Duration
	// RunsEach, unless it is zero, bounds the runs of one profile.
	RunsEach int
}

// Queue is safe for concurrent use. The zero value admits nothing.
type Queue struct {
	mu       sync.Mutex
	capacity Capacity
	waiting  []*ticket // the oldest first
	profiles map[string]*share
	runs     int
	memory   int64
	lasting  int64 // the part of memory that sessions have
	turns    uint64
}

// share is what one profile has of the queue.
type share struct {
	running, waiting int
	lastTurn         uint64
}

// ticket is one run, waiting or admitted.
type ticket struct {
	*share
	memory  int64
	lasts   bool
	verdict chan error
}

func busy(format string, args ...any) error {
	return refusal.Busy.Errorf("overloaded", format+"; try again shortly", args...)
}

// SetCapacity changes the capacity. Runs under way are left alone, and a waiting
// one that can no longer fit is refused, so that it holds up no other.
func (q *Queue) SetCapacity(capacity Capacity) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.capacity = capacity
	for _, t := range slices.Clone(q.waiting) {
		if err := capacity.check(t.memory); err != nil {
			q.decide(t, err)
		}
	}
	q.admit()
}

func (c Capacity) check(memory int64) error {
	if memory <= c.Memory {
		return nil
	}
	return refusal.Forbidden.Errorf("limit_exceeded",
		"the run's memory limit of %s is above the %s of all runs together; lower it, or have the operator raise capacity.memory",
		units.BytesSize(float64(memory)), units.BytesSize(float64(c.Memory)))
}

// HasRoomFor reports whether two runs with these memory limits could ever be under way together.
func (q *Queue) HasRoomFor(first, second int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.capacity.PerRun > 0 {
		first, second = min(first, q.capacity.PerRun), min(second, q.capacity.PerRun)
	}
	return q.capacity.Runs > 1 && first+second <= q.capacity.Memory
}

// Enter waits for a run's turn, and returns the function that ends it.
func (q *Queue) Enter(ctx context.Context, profile string, memory int64) (leave func(), err error) {
	await, err := q.Join(profile, memory, Terms{})
	if err != nil {
		return nil, err
	}
	return await(ctx)
}

// Turn waits for the turn of a run that is in the queue. It must be called, once.
type Turn func(context.Context) (leave func(), err error)

// Terms are how a run differs from a plain one.
type Terms struct {
	Patient bool // it waits for any time
	Lasts   bool // it is a session, and may keep its turn for hours
}

// Join is the part of Enter that does not wait.
func (q *Queue) Join(profile string, memory int64, terms Terms) (Turn, error) {
	t, wait, err := q.join(profile, memory, terms.Lasts)
	if err != nil {
		return nil, err
	}
	select {
	case err := <-t.verdict:
		if err != nil {
			return nil, err
		}
		t.verdict <- nil
	default:
	}
	if terms.Patient {
		wait = math.MaxInt64
	}
	return func(ctx context.Context) (func(), error) { return q.await(ctx, t, wait) }, nil
}

func (q *Queue) await(ctx context.Context, t *ticket, wait time.Duration) (leave func(), err error) {
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	select {
	case err = <-t.verdict:
	case <-ctx.Done():
		err = q.giveUp(t, ctx.Err())
	case <-timeout.C:
		err = q.giveUp(t, busy("no room for the run came free in %v", wait))
	}
	if err != nil {
		return nil, err
	}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		t.running--
		q.runs--
		if q.memory -= t.memory; t.lasts {
			q.lasting -= t.memory
		}
		q.admit()
	}, nil
}

func (q *Queue) join(profile string, memory int64, lasts bool) (*ticket, time.Duration, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.capacity.PerRun > 0 {
		memory = min(memory, q.capacity.PerRun)
	}
	if err := q.capacity.check(memory); err != nil {
		return nil, 0, err
	}
	if q.profiles == nil {
		q.profiles = map[string]*share{}
	}
	if q.profiles[profile] == nil {
		q.profiles[profile] = &share{}
	}
	t := &ticket{share: q.profiles[profile], memory: memory, lasts: lasts, verdict: make(chan error, 1)}
	t.waiting++
	q.waiting = append(q.waiting, t)
	q.admit()
	// The profile with the most waiting loses its newest, so none can keep the others out.
	for len(q.waiting) > q.capacity.Waiting {
		loser := q.waiting[0]
		for _, other := range q.waiting {
			if other.waiting >= loser.waiting {
				loser = other
			}
		}
		q.decide(loser, busy("the daemon has %d runs under way, and its queue is full", q.runs))
		q.admit()
	}
	return t, q.capacity.Wait, nil
}

// admit gives the next turn to the profile with the fewest runs. A run that
// does not fit yet is not overtaken, or a large one would never start. One that
// must wait for a session's end is, or it would hold up all others for hours.
func (q *Queue) admit() {
	for len(q.waiting) > 0 {
		var next *ticket
		for _, t := range q.waiting {
			if q.lasting+t.memory > q.capacity.Memory {
				continue
			}
			if next == nil || t.running < next.running || t.running == next.running && t.lastTurn < next.lastTurn {
				next = t
			}
		}
		if next == nil || q.runs >= q.capacity.Runs || q.memory+next.memory > q.capacity.Memory {
			return
		}
		if q.capacity.RunsEach > 0 && next.running >= q.capacity.RunsEach {
			return
		}
		q.runs++
		if q.memory += next.memory; next.lasts {
			q.lasting += next.memory
		}
		q.turns++
		next.running, next.lastTurn = next.running+1, q.turns
		q.decide(next, nil)
	}
}

func (q *Queue) decide(t *ticket, verdict error) {
	if i := slices.Index(q.waiting, t); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
		t.waiting--
		t.verdict <- verdict
	}
}

// giveUp returns the cause, unless the ticket got another verdict just before.
func (q *Queue) giveUp(t *ticket, cause error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.decide(t, cause)
	q.admit()
	return <-t.verdict
}

// Spare returns the memory that no run has.
func (q *Queue) Spare() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.capacity.Memory - q.memory
}

// Load is a queue's state at one moment.
type Load struct {
	Running, Waiting int
	Memory           int64
}

// Load returns the present state.
func (q *Queue) Load() Load {
	q.mu.Lock()
	defer q.mu.Unlock()
	return Load{Running: q.runs, Waiting: len(q.waiting), Memory: q.memory}
}
