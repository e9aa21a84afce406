package provision

import (
	"path/filepath"

	"skilld/daemon/internal/resolve"
	"skilld/internal/refusal"
	"skilld/mounts"
	"skilld/sandbox"
)

// addCopies has the sandbox show normalised copies of those files of the run's skill
// that Linux would not run as they were saved.
func (r *recipe) addCopies(spec *resolve.Spec) error {
	if spec.Skill == nil || spec.Internal {
		return nil
	}
	copies, err := spec.Skill.Copies(filepath.Join(spec.Caller.State.Dir, "scripts"), spec.Script == "")
	if err != nil {
		return refusal.HostError{Err: refusal.Unavailable.Errorf("mount_failed", "cannot copy the scripts of %s: %w", spec.Skill.ID(), err)}
	}
	for _, c := range copies {
		if c.Host == "" {
			r.extras = append(r.extras, sandbox.Mount{Source: c.Source, Target: c.Container})
		} else {
			r.layout.Copies = append(r.layout.Copies, mounts.Copy(c))
		}
	}
	return nil
}
