package skills

import (
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"skilld/internal/text"
)

// A workspace of QwenPaw has its skills in one folder, and their state beside it.
const (
	manifestName   = "skill.json"
	manifestSkills = "skills"
)

type manifestEntry struct {
	Enabled  bool
	Channels []string
}

// parseManifest passes over the files of other tools that have this name, and
// that of QwenPaw's pool, which holds no state.
func parseManifest(data []byte) *stateContent {
	data = text.Decode(data)
	var kind struct {
		Schema any `json:"schema_version"`
		Skills any
	}
	if err := json.Unmarshal(data, &kind); err != nil {
		return faultyState(data, err)
	}
	schema, _ := kind.Schema.(string)
	_, lists := kind.Skills.(map[string]any)
	if strings.HasPrefix(schema, "skill-pool-manifest") || !lists && !strings.HasPrefix(schema, "workspace-skill-manifest") {
		return &stateContent{}
	}
	var file struct{ Skills map[string]manifestEntry }
	if err := json.Unmarshal(data, &file); err != nil {
		return faultyState(data, err)
	}
	content := &stateContent{manifest: map[string]manifestEntry{}}
	for folder, entry := range file.Skills {
		// Of two spellings, one that disables counts.
		if other, twice := content.manifest[foldName(folder)]; !twice || other.Enabled {
			content.manifest[foldName(folder)] = entry
		}
	}
	return content
}

// entryOf returns the key under which a sound skill.json governs a skill, or "".
// As in QwenPaw, a folder of the workspace that it does not list is disabled.
func (s state) entryOf(skill *Skill) (string, manifestEntry) {
	if s.fault != "" || s.content.manifest == nil || !slices.Contains(s.file.sources, skill.Source) {
		return "", manifestEntry{}
	}
	keys := []string{path.Base(skill.Folder), skill.Name}
	inside, inWorkspace := strings.CutPrefix(skill.at, filepath.Join(filepath.Dir(s.file.path), manifestSkills)+"/")
	top, _, nested := strings.Cut(inside, "/")
	if inWorkspace {
		keys = slices.Insert(keys, 0, top)
	}
	for _, key := range keys {
		if entry, listed := s.content.manifest[foldName(key)]; listed {
			return key, entry
		}
	}
	if inWorkspace && !nested {
		return top, manifestEntry{}
	}
	return "", manifestEntry{}
}

func (s *Skill) restrict(by state) {
	if _, entry := by.entryOf(s); len(entry.Channels) > 0 {
		s.channels = append(s.channels, entry.Channels)
	}
}

// OnChannel reports whether the `channels` of QwenPaw's skill.json, if there are
// any, let a profile use the skill.
func (s *Skill) OnChannel(profile string) bool {
	opens := func(channel string) bool { return foldName(channel) == "all" || foldName(channel) == foldName(profile) }
	for _, channels := range s.channels {
		if !slices.ContainsFunc(channels, opens) {
			return false
		}
	}
	return true
}

// unreachable warns of skills whose channels leave them to nobody. All callers
// see the warning, so it does not name the skills.
func (c *Catalog) unreachable(entries []*entry) []Problem {
	count := 0
	var channels []string
	for _, e := range entries {
		if e.skill.Enabled && len(c.profiles) > 0 && !slices.ContainsFunc(c.profiles, e.skill.OnChannel) {
			count++
			channels = append(channels, slices.Concat(e.skill.channels...)...)
		}
	}
	if count == 0 {
		return nil
	}
	slices.Sort(channels)
	channels = slices.Compact(channels)
	return []Problem{{Severity: Warning, Path: manifestName, Message: fmt.Sprintf(
		`nobody can use %d of the skills: their channels, %.64q, name no profile and are not "all"`, count, channels[:min(len(channels), maxOffered)])}}
}
