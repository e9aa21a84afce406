package skills

import (
	"fmt"
	"testing"
)

func TestRunners(t *testing.T) {
	for _, c := range []struct{ name, script, instructions, want string }{
		{"scripts/x.py", "Bun.file", "bun x.ts", "map[]"},
		{"assets/x.ts", "", "", "map[]"},
		{"scripts/x.d.ts", "", "", "map[]"},
		{"scripts/x.ts", "", "", "map[bun:[tsx]]"},
		{"scripts/x.TS", "import { Database } from 'bun:sqlite'", "", "map[bun:[]]"},
		{"scripts/x.mts", "if (import.meta.main) {}", "node x.mts", "map[bun:[]]"},
		{"scripts/x.ts", "", "npx -y bun ${SKILL_DIR}/scripts/x.ts\r\n", "map[bun:[]]"},
		{"scripts/x.ts", "", "`npx tsx scripts/x.ts`", "map[tsx:[]]"},
		{"scripts/x.ts", "", "node --no-warnings scripts/x.ts", "map[tsx:[bun node]]"},
		{"scripts/x.ts", "\ufeff#!/usr/bin/env node\r\n", "", "map[tsx:[node]]"},
		{"scripts/x.ts", "#!/usr/bin/env npx tsx\n", "bun run x.ts", "map[bun:[] tsx:[]]"},
		{"scripts/x.js", "#!/usr/bin/env bun\n", "", "map[bun:[]]"},
		{"scripts/x.ts", "#!/usr/bin/env -S npx -y evil\n", "evil x.ts", "map[]"},
	} {
		s, _ := files{"s/a/SKILL.md": md("a") + c.instructions, "s/a/" + c.name: c.script}.load(t)
		if got := fmt.Sprint(s.Skills[0].Runners(nil)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
