package daemon

import (
	"context"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/workspace"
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

func (s *Service) release(w *workspace.Workspace) {
	if err := w.Release(); err != nil {
		s.log.Warn("cannot release a workspace", "name", w.Name, "error", err)
	}
}
