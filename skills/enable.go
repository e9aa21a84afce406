package skills

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"skilld/internal/disk"
	"skilld/internal/lease"
	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/skills/internal/jsonedit"
)

// edit is a key to set in a state file.
type edit struct {
	file *stateFile
	key  string
}

// SetEnabled enables or disables all skills of a name, as a state file does.
func (m *Manager) SetEnabled(ctx context.Context, ref string, enabled bool) (Installed, error) {
	all := m.snapshot()
	skill, err := all.Find(ref)
	if err != nil {
		return Installed{}, err
	}
	states := m.catalog.relevantStates()
	var edits []edit
	for _, s := range all.Skills {
		if foldName(s.Name) != foldName(skill.Name) {
			continue
		}
		for _, state := range states {
			if state.fault != "" && state.disables(s) {
				return Installed{}, faulty(state)
			}
		}
		if enabled {
			if err := m.approve(s.Name, s.Dir); err != nil {
				return Installed{}, err
			}
			edits = append(edits, toEnable(s, states)...)
		} else {
			edits = append(edits, m.toDisable(s, states, edits)...)
		}
	}
	for _, e := range edits {
		if err := e.apply(ctx, enabled); err != nil {
			return Installed{}, err
		}
	}
	if skill, err = m.snapshot().Find(skill.ID()); err != nil {
		return Installed{}, err
	}
	return describe(skill), nil
}

func faulty(s state) error {
	return refusal.Conflict.Errorf("state_file_broken", "nothing was changed, because of %s", s.problem())
}

// listedIn returns the key that a sound state file has for a skill, or "".
func listedIn(s *Skill, state state) string {
	if state.file.manifest {
		key, _ := state.entryOf(s)
		return key
	}
	if state.fault == "" {
		if state.content.disabled[foldName(s.ID())] {
			return s.ID()
		}
		if _, listed := state.content.disabled[foldName(s.Name)]; listed {
			return s.Name
		}
	}
	return ""
}

func toEnable(s *Skill, states []state) (edits []edit) {
	for _, state := range states {
		if state.disables(s) {
			edits = append(edits, edit{state.file, listedIn(s, state)})
		}
	}
	return edits
}

// toDisable chooses every file that lists the skill, so that the tools that own
// them agree. Otherwise it takes the nearest extensions_config.json, or a new one.
func (m *Manager) toDisable(s *Skill, states []state, planned []edit) (edits []edit) {
	for _, state := range states {
		if key := listedIn(s, state); key != "" {
			edits = append(edits, edit{state.file, key})
		}
	}
	if len(edits) > 0 || slices.ContainsFunc(planned, func(e edit) bool { return !e.file.manifest }) {
		return edits
	}
	for _, state := range states {
		if !state.file.manifest && slices.Contains(state.file.sources, s.Source) {
			return []edit{{state.file, s.Name}}
		}
	}
	source := m.catalog.sources[rankOf(m.catalog.sources, s.Source)]
	dir := source.Path
	if paired(source) || s.at == source.Path {
		dir = filepath.Dir(dir)
	}
	return []edit{{&stateFile{path: filepath.Join(dir, stateFileName)}, s.Name}}
}

func (e edit) apply(ctx context.Context, enabled bool) error {
	lock, err := e.file.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	before, err := regular.Read(os.OpenFile, e.file.path, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		before, err = []byte("{\n  \"skills\": {}\n}\n"), nil
	}
	if err != nil {
		return err
	}
	// Decoding would drop a byte order mark, and replace bytes that are not UTF-8.
	body := bytes.TrimPrefix(before, []byte("\ufeff"))
	mark := before[:len(before)-len(body)]
	if !json.Valid(body) {
		body = text.Decode(body)
	}
	var head struct{ Version any }
	if err := json.Unmarshal(body, &head); err != nil {
		content := faultyState(body, err)
		return faulty(state{e.file, content, content.fault, content.line})
	}
	same := func(have, want string) bool { return foldName(have) == foldName(want) }
	after := jsonedit.Set(body, []string{"skills", e.key, "enabled"}, strconv.FormatBool(enabled), same)
	if bytes.Equal(after, body) {
		return nil
	}
	if version, counts := head.Version.(float64); counts && e.file.manifest {
		// QwenPaw raises it with each change, to the time in milliseconds.
		after = jsonedit.Set(after, []string{"version"}, strconv.FormatInt(max(int64(version)+1, time.Now().UnixMilli()), 10), same)
	}
	return disk.Replace(e.file.path, slices.Concat(mark, after))
}

// lock takes the lock that QwenPaw takes, but does not make its file, which
// another owner would close to QwenPaw. DeerFlow has no lock between processes.
func (f *stateFile) lock(ctx context.Context) (*lease.Lease, error) {
	if f.manifest {
		name := filepath.Join(filepath.Dir(f.path), "."+manifestName+".lock")
		if lock, err := lease.Wait(ctx, name, lease.Exclusive|lease.File); !errors.Is(err, fs.ErrNotExist) {
			return lock, err
		}
	}
	return lease.Wait(ctx, filepath.Dir(f.path), lease.Exclusive)
}
