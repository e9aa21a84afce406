package daemon

import (
	"path"
	"path/filepath"

	"skilld/daemon/internal/workspace"
	"skilld/internal/refusal"
	"skilld/mounts"
	"skilld/policy"
)

// Scope chooses whose mounts and rules a question is about. Both may be empty.
type Scope struct {
	Skill, Workspace string
}

func (s *Session) withPlan(scope Scope, use func(*mounts.Plan) error) (err error) {
	var w *workspace.Workspace
	if scope.Workspace != "" {
		if w, err = s.caller.State.Workspaces.OpenExisting(s.Profile(), scope.Workspace); err != nil {
			return err
		}
		defer s.caller.State.Release(w)
	}
	v, release := s.caller.Skills()
	defer release()
	plan, err := s.caller.Plan(v, w, scope.Skill)
	if err != nil {
		return err
	}
	return use(plan)
}

// MapPath returns the container path of a host path that is mounted, or else
// the host path of a container path. It is for the operator.
func (s *Session) MapPath(scope Scope, given string) (mapped string, err error) {
	host, err := filepath.Abs(given)
	if err != nil {
		return "", err
	}
	err = s.withPlan(scope, func(plan *mounts.Plan) error {
		var ok bool
		if mapped, ok = plan.ContainerPath(host); !ok && path.IsAbs(given) {
			mapped, ok = plan.HostPath(given)
		}
		if !ok {
			return refusal.NotFound.Errorf("path_not_mapped", "%q is not mapped: it is in no enabled skill, no mount, and no --dir or --workspace", given)
		}
		return nil
	})
	return mapped, err
}

// Explain gives the verdict that a script gets for an operation on a container
// path. It is for the operator.
func (s *Session) Explain(scope Scope, op policy.Operation, path string) (e mounts.Explanation, err error) {
	err = s.withPlan(scope, func(plan *mounts.Plan) (err error) {
		e, err = plan.Explain(op, path)
		return err
	})
	return e, err
}
