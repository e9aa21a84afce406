package interpreter

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestCommands(t *testing.T) {
	for _, c := range []struct{ name, head, want string }{
		{"x.py", "print()", "python3 | python"},
		{"x.PY", "#!\n", "python3 | python"},
		{"x.sh", "", "bash"},
		{"x.mjs", "", "node"},
		{"x.ts", "", "bun | tsx | node"},
		{"x.tsx", "", "bun | tsx"},
		{"x.ts", "#!/usr/bin/env -S npx -y bun@latest run\n", "bun,run | npx,-y,bun@latest,run"},
		{"x.ts", "#!/usr/bin/env npx tsx\r\n", "tsx | npx,tsx"},
		{"x.ts", "#!/usr/bin/env npx ts-node -T\n", "ts-node,-T | tsx | npx,ts-node,-T"},
		{"x.ts", "#!/usr/bin/env npx other\n", "npx,other"},
		{"x.mts", "#!/usr/bin/env -S node --experimental-strip-types --no-warnings\n", "tsx,--no-warnings | node,--experimental-strip-types,--no-warnings"},
		{"x", "\x7fELF", ""},
		{"x.py", "#!/usr/bin/env node\n", "node"},
		{"x", "#!/usr/bin/env python\n", "python | python3"},
		{"x", "\ufeff#! /usr/bin/env python3 \r\nrest", "python3"},
		{"x", "#!/opt/bin/python -u\n", "/opt/bin/python,-u | python,-u | python3,-u"},
		{"x", "#!/bin/bash -e -u", "/bin/bash,-e,-u | bash,-e,-u"},
		{"x", "#!/usr/bin/python3.12\n", "/usr/bin/python3.12 | python3.12 | python3"},
		{"x", "#!/usr/bin/env python3.13t -u\n", "python3.13t,-u | python3,-u"},
		{"x", "#!/usr/bin/python2.7\n", "/usr/bin/python2.7 | python2.7 | python2"},
		{"x", "#!/usr/bin/env python2\n", "python2"},
		{"x", "#!/usr/bin/nodejs\n", "/usr/bin/nodejs | nodejs | node"},
		{"x", "#!/usr/bin/env node-20\n", "node-20 | node"},
		{"x", "#!/usr/bin/env perl5.36.0\n", "perl5.36.0 | perl"},
		{"x", "#!/usr/bin/env sqlite3\n", "sqlite3"},
		{"x", `#!"C:\Program Files\Python312\python.exe" -u`, "python,-u | python3,-u"},
		{"x", "#!.venv/bin/python3\n", "python3"},
		{"x", "#!/usr/bin/env -S uv run --with 'a b' \"\" # why\n", "uv,run,--with,a b,"},
		{"x", "#!/usr/bin/env -Sdeno run\n", "deno,run"},
		{"x", "#!/usr/bin/env -S A=1 python -u\n", "/usr/bin/env,A=1,python3,-u | env,A=1,python3,-u"},
		{"x", "#!/usr/bin/env -S -u A sh\n", "/usr/bin/env,-S,-u A sh | env,-S,-u A sh"},
	} {
		commands, err := Commands(c.name, []byte(c.head), 0o755)
		var got []string
		for _, command := range commands {
			last := len(command) - 1
			if command[last] != c.name {
				t.Errorf("%q does not end in the script", command)
			}
			got = append(got, strings.Join(command[:last], ","))
		}
		if err != nil || strings.Join(got, " | ") != c.want {
			t.Errorf("%s with %q: got %q, %v; want %s", c.name, c.head, got, err, c.want)
		}
	}
}

func TestNotRunnable(t *testing.T) {
	for head, want := range map[string]string{
		"declare":                            "neither",
		"#![allow(unused)]\n":                "neither",
		"\x7fELF":                            "no exec bit",
		"#!/usr/bin/env\n":                   "no program",
		"#!/usr/bin/env -S A=1\n":            "no program",
		"#!/usr/bin/env -S sh 'x\n":          "not closed",
		"#!" + strings.Repeat("x", HeadSize): "too long",
	} {
		if _, err := Commands("x.d.ts", []byte(head), 0o644); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %s", head, err, want)
		}
	}
}

func TestEnvSetsVariables(t *testing.T) {
	script := filepath.Join(t.TempDir(), "x")
	for _, words := range []string{`A="1 2" sh`, `A="1 ${B}" sh`} {
		content := []byte("#!/usr/bin/env -S " + words + "\necho \"$A,$1\"\n")
		if err := os.WriteFile(script, content, 0o644); err != nil {
			t.Fatal(err)
		}
		commands, err := Commands(script, content, 0o644)
		if err != nil {
			t.Fatal(err)
		}
		command := exec.Command(commands[0][0], append(commands[0][1:], "$B")...)
		command.Env = append(os.Environ(), "B=2")
		if got, err := command.CombinedOutput(); string(got) != "1 2,$B\n" {
			t.Errorf("%s: got %q, %v", words, got, err)
		}
	}
}
