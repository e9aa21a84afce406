package daemon

import (
	"context"
	"errors"
	"strings"
	"time"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/workspace"
	"skilld/internal/refusal"
)

// Workspaces lists the caller's workspaces. An operator who named no profile
// gets those of all.
func (s *Session) Workspaces(context.Context) (*client.WorkspaceList, error) {
	profile := s.caller.Profile
	if s.local != nil {
		profile = s.local.Profile
	}
	found, err := s.service.workspaces.List(profile)
	if err != nil {
		return nil, s.public(err)
	}
	list := &client.WorkspaceList{Workspaces: []client.Workspace{}}
	for _, w := range found {
		if workspaceExpires(w.Name) {
			w.Expires = w.LastUsed.Add(connectionFilesKept)
		}
		list.Workspaces = append(list.Workspaces, client.Workspace{Name: w.Name, Profile: w.Profile, Size: w.Size, LastUsed: w.LastUsed, Expires: w.Expires})
	}
	return list, nil
}

// RemoveWorkspace deletes a workspace that is not in use.
func (s *Session) RemoveWorkspace(_ context.Context, name string) error {
	record := audit.Record{Event: audit.WorkspaceRemove, Caller: s.caller, Workspace: name}
	if err := s.service.workspaces.Remove(s.caller.Profile, name); err != nil {
		return s.refuse(record, err)
	}
	s.service.record(record)
	return nil
}

// connectionFilesKept is how long a connection's workspace outlives its last use.
const connectionFilesKept = 24 * time.Hour

// ConnectionWorkspace returns a new name for the workspace of an MCP connection.
// Its form makes it expire, so no process has to live to remove it.
func ConnectionWorkspace() string { return "mcp-" + workspace.NewRunID() }

func workspaceExpires(name string) bool {
	id, ok := strings.CutPrefix(name, "mcp-")
	return ok && workspace.IsRunID(id)
}

// ExpireWorkspaces removes the workspaces that MCP connections left and nobody
// has used for a day. It measures every workspace, so it is no part of Tidy.
func (s *Service) ExpireWorkspaces() {
	found, err := s.workspaces.List("")
	for _, w := range found {
		if !workspaceExpires(w.Name) || time.Since(w.LastUsed) < connectionFilesKept {
			continue
		}
		failed := s.workspaces.Remove(w.Profile, w.Name)
		if failed == nil {
			s.record(audit.Record{Event: audit.WorkspaceRemove, Caller: audit.Caller{Profile: w.Profile}, Workspace: w.Name, Status: "expired"})
		} else if class, _ := refusal.Of(failed); class == refusal.Internal {
			err = errors.Join(err, failed)
		}
	}
	if err != nil {
		s.log.Warn("cannot remove expired workspaces", "error", err)
	}
}

func (s *Service) release(w *workspace.Workspace) {
	if err := w.Release(); err != nil {
		s.log.Warn("cannot release a workspace", "name", w.Name, "error", err)
	}
}
