package guard

import (
	"fmt"
	"slices"
	"sync"

	"skilld/policy"
)

// MaxDenials is how many different denials a [Recorder] keeps.
const MaxDenials = 100

// Denial is one refused operation.
type Denial struct {
	Operation policy.Operation
	Path      string // in the container
	Rule      string // the deciding rule and where it is written, or another cause
}

func (d Denial) String() string {
	return fmt.Sprintf("%s of %q denied: %s", d.Operation, d.Path, d.Rule)
}

// Recorder collects a run's denials, each once. It is safe for concurrent use.
// The zero Recorder is ready, and a nil one keeps nothing.
type Recorder struct {
	mu      sync.Mutex
	denials []Denial
	more    bool
}

// Record keeps d, unless it is known or the recorder is full.
func (r *Recorder) Record(d Denial) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case slices.Contains(r.denials, d):
	case len(r.denials) == MaxDenials:
		r.more = true
	default:
		r.denials = append(r.denials, d)
	}
}

// Take is Denials, after which the recorder starts anew.
func (r *Recorder) Take() (denials []Denial, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	denials, more, r.denials, r.more = r.denials, r.more, nil, false
	return denials, more
}

// Denials returns what was kept, oldest first, and whether there were more.
func (r *Recorder) Denials() (denials []Denial, more bool) {
	if r == nil {
		return nil, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.denials), r.more
}
