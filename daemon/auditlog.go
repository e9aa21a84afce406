package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/event"
	"skilld/internal/refusal"
	"skilld/mounts"
)

// log subscribes the daemon's own log to the events.
func (s *Service) log(e event.Event) {
	if e.Event == audit.Refusal {
		s.state.Log.Debug("refused", "profile", e.Caller.Profile, "code", e.ErrorCode, "error", e.Error)
	} else if e.Event == audit.RunEnd && s.state.LongLived {
		s.state.Log.Info("run", "id", e.RunID, "profile", e.Caller.Profile, "skill", e.Skill, "script", e.Script, "status", e.Status)
	}
}

// AuditFilter chooses audit records. A zero field chooses all.
type AuditFilter = audit.Filter

// AuditEntry is an audit record as read, or a problem met on the way.
type AuditEntry = audit.Entry

// Audit calls each for the chosen records, the oldest first. With follow, it
// goes on with new ones until the context ends.
func (s *Service) Audit(ctx context.Context, filter AuditFilter, follow bool, each func(AuditEntry) error) error {
	if filter.Event != "" && !slices.Contains(audit.Events(), filter.Event) {
		return refusal.Invalid.Errorf("invalid_request", "there is no event %q; the events are %v", filter.Event, audit.Events())
	}
	s.background.Wait() // for the records of interrupted runs
	if follow {
		return audit.Follow(ctx, s.state.Dir, filter, each)
	}
	return audit.Read(ctx, s.state.Dir, filter, each)
}

// recordIfSkill records the reading of a SKILL.md by the file API, by whichever
// link or mount it was reached.
func (s *Session) recordIfSkill(plan *mounts.Plan, workspace, name string, file *os.File) {
	found, err := plan.Stat(name)
	if err != nil {
		return
	}
	opened, err := file.Stat()
	if err != nil {
		return
	}
	host, _ := plan.HostPath(found.Path)
	for _, skill := range s.caller.Snapshot.View(s.Profile()).Skills {
		if !strings.HasPrefix(found.Path, skill.ContainerDir) && !strings.HasPrefix(host, skill.Dir) {
			continue
		}
		if info, err := os.Stat(filepath.Join(skill.Dir, path.Base(skill.Location))); err == nil && os.SameFile(info, opened) {
			s.caller.Record(audit.Record{
				Event: audit.SkillRead, Workspace: workspace,
				Skill: skill.Name, SkillSHA256: hashFile(file), Path: skill.Location,
			})
			return
		}
	}
}

// hashFile leaves the file's position alone. It returns nothing for a file that
// cannot be read, or is far larger than a SKILL.md may be.
func hashFile(file *os.File) string {
	const limit = 16 << 20
	hash := sha256.New()
	if n, err := io.Copy(hash, io.NewSectionReader(file, 0, limit)); err != nil || n == limit {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}
