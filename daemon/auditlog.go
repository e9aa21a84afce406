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

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/internal/refusal"
	"skilld/mounts"
)

func (s *Service) auditOptions(cfg *config.Config) audit.Options {
	return audit.Options{MaxSize: cfg.Audit.MaxSize, Keep: cfg.Audit.Keep, OnError: func(err error) {
		s.state.Log.Warn("audit log", "error", err)
	}}
}

// recordStart fails when the run cannot be recorded, and so must not start.
func (r *run) recordStart() error {
	r.record.Event = audit.RunStart
	r.record.Backend, r.record.Image, r.record.ImageDigest = r.backend, r.image.Name, r.image.Digest
	return r.service.state.Events.Audit.Append(r.secrets.RedactRecord(r.record))
}

func (r *run) recordEnd(result *client.Result, err error) {
	record := r.secrets.RedactRecord(r.record)
	record.Event, record.Connections = audit.RunEnd, connections(r.traffic)
	if err != nil {
		record.Status, record.Error = "error", err.Error()
		_, record.ErrorCode = refusal.Of(err)
	} else {
		record.Status, record.ExitCode, record.Usage = result.Status, &result.ExitCode, (*audit.Usage)(&result.Usage)
	}
	for _, denial := range r.denials() {
		record.Denials = append(record.Denials, audit.Denial(denial))
	}
	r.service.state.Record(record)
	if r.service.options.LongLived {
		r.service.state.Log.Info("run", "id", record.RunID, "profile", r.caller.Profile, "skill", record.Skill, "script", record.Script, "status", record.Status)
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
	for _, skill := range s.skills().Skills {
		if !strings.HasPrefix(found.Path, skill.ContainerDir) && !strings.HasPrefix(host, skill.Dir) {
			continue
		}
		if info, err := os.Stat(filepath.Join(skill.Dir, path.Base(skill.Location))); err == nil && os.SameFile(info, opened) {
			s.service.state.Record(audit.Record{
				Event: audit.SkillRead, Caller: s.caller, Workspace: workspace,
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
