package skills

import (
	"encoding/json"
	"strings"
	"testing"

	"skilld/skills/internal/jsonedit"
)

// FuzzStateFiles checks that a faulty file fails closed and names its line, and
// that the reader of a sound one sees what `disable` writes to it.
func FuzzStateFiles(f *testing.F) {
	f.Add(`{"mcpServers": {}, "skills": {"A": {"enabled": true}, "a": {"enable": false}}}`)
	f.Add(`{"schema_version": "workspace-skill-manifest.v1", "skills": {"a": {"enabled": true, "channels": ["all"]}}}`)
	f.Add("{\n\"skills\": {\"a\": false}}")
	f.Add("{\"skills\": {\n")
	f.Fuzz(func(t *testing.T, file string) {
		skill := &Skill{Name: "a", Folder: "a", Source: "public"}
		same := func(have, want string) bool { return foldName(have) == foldName(want) }
		for manifest, parse := range map[bool]func([]byte) *stateContent{false: parseState, true: parseManifest} {
			read := func(data []byte) state {
				content := parse(data)
				return state{&stateFile{manifest: manifest, sources: []string{"public"}}, content, content.fault, content.line}
			}
			before := read([]byte(file))
			if before.fault != "" {
				if !before.disables(skill) || before.line < 1 || before.line > 1+strings.Count(file, "\n") {
					t.Errorf("the fault %q at line %d has no such line, or leaves the skill enabled", before.fault, before.line)
				}
				continue
			}
			if !json.Valid([]byte(file)) || manifest && listedIn(skill, before) == "" {
				continue
			}
			edited := jsonedit.Set([]byte(file), []string{"skills", "a", "enabled"}, "false", same)
			if after := read(edited); after.fault != "" || !after.disables(skill) {
				t.Errorf("%s does not disable the skill, or has the fault %q", edited, after.fault)
			}
		}
	})
}
