package mounts

import (
	"context"
	"io/fs"
	"time"

	"skilld/mounts/internal/hostfs"
)

const maxChanged = 1000

// Snapshot records the files in [OutputsDir] at one moment.
type Snapshot struct {
	plan  *Plan
	files map[string]hostfs.Info
}

// Snapshot is to be taken just before a run.
func (p *Plan) Snapshot() *Snapshot {
	s := &Snapshot{plan: p, files: map[string]hostfs.Info{}}
	var newest time.Time
	p.eachOutput(func(it item) error {
		s.files[it.path] = it.info
		if it.info.Changed.After(newest) {
			newest = it.info.Changed
		}
		return nil
	})
	// A change within the same step of the clock could leave no trace.
	for i := 0; i < 20 && !hostfs.Now().After(newest); i++ {
		time.Sleep(time.Millisecond)
	}
	return s
}

// Changed describes the readable regular files that were made or changed since.
func (s *Snapshot) Changed() (files []File, truncated bool) {
	truncated = s.plan.eachOutput(func(it item) error {
		if s.files[it.path] == it.info {
			return nil
		}
		if len(files) == maxChanged {
			return fs.SkipAll
		}
		files = append(files, it.file())
		return nil
	})
	return files, truncated
}

// eachOutput visits the readable regular files in outputs, also those in a
// folder that may not be listed.
func (p *Plan) eachOutput(visit func(item) error) (truncated bool) {
	top, err := p.look(OutputsDir)
	if err != nil {
		return true
	}
	w, cancel := p.search(context.Background())
	defer cancel()
	err = w.walk(top, func(it item) (bool, error) {
		if it.isRegular() && it.guard.Shows(it.path) {
			return false, visit(it)
		}
		return true, nil
	})
	return w.cut || err != nil
}
