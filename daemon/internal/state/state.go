// Package state holds what every stage of a request reads.
//
// A [State] lives as long as the service, and has the stores in the state folder.
// A [Snapshot] is one reading of the configuration, with its catalog of skills
// and the caches that follow from it; a reload replaces it whole, and a request
// keeps the one that it started with. A [View] is a snapshot's skills as one
// profile sees them at one moment.
package state

import (
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/event"
	"skilld/daemon/internal/workspace"
	"skilld/images"
)

// State is what outlasts a reload.
type State struct {
	Dir        string
	LongLived  bool // a daemon, not a single command
	Log        hclog.Logger
	Workspaces *workspace.Store
	Images     *images.Store
	Events     event.Stream
	Current    atomic.Pointer[Snapshot]
}

// Record publishes an event that has nothing but its audit record.
func (s *State) Record(record audit.Record) { s.Events.Publish(event.Event{Record: record}) }

// Release ends a use of a workspace. A failure is no fault of the request's.
func (s *State) Release(w *workspace.Workspace) {
	if err := w.Release(); err != nil {
		s.Log.Warn("cannot release a workspace", "name", w.Name, "error", err)
	}
}
