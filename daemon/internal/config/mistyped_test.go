package config

import (
	"strings"
	"testing"
)

func TestMistypedPatternsGetTheLikelyFix(t *testing.T) {
	for pattern, want := range map[string]string{
		"/**/.env, /**/*.pem":    "/**/.env /**/*.pem",
		"/**/.env;/**/*.pem":     "/**/.env /**/*.pem",
		"/**/.env /**/*.pem":     "/**/.env /**/*.pem",
		"/**/.env\n/**/*.pem\n":  "/**/.env /**/*.pem",
		"/**/.env，/**/*.pem":     "/**/.env /**/*.pem",
		"/**/.env or /**/*.pem":  "/**/.env /**/*.pem",
		"/**/.env:/**/*.pem":     "/**/.env /**/*.pem",
		"/**/.env|/**/*.{a,b}":   "/**/.env /**/*.{a,b}",
		`/**/.env", "/**/*.pem`:  "/**/.env /**/*.pem",
		"/**/*.pem,*.key":        "/**/*.pem /**/*.key",
		"/**/*.pem *.key":        "/**/*.pem /**/*.key",
		"/**/.env, id_rsa":       "/**/.env /**/id_rsa",
		"/**/.env, **/*.pem":     "/**/.env /**/*.pem",
		"scripts/** bin/**":      "scripts/** bin/**",
		"pdf, docx":              "pdf docx",
		`["a/**", "b/**"]`:       "a/** b/**",
		"/**/.env ":              "/**/.env",
		" scripts/**":            "scripts/**",
		"/**/.env\u00a0":         "/**/.env",
		"/**/\u200b.env":         "/**/.env",
		"/**/.env,":              "/**/.env",
		"/**/.env # secrets":     "/**/.env",
		`/**/.env"`:              "/**/.env",
		"'scripts/**'":           "scripts/**",
		`/data/"Tax"/**`:         "/data/Tax/**",
		"/**/.env]":              "/**/.env",
		"[scripts/**]":           "scripts/**",
		"/**/*.{pem, key}":       "/**/*.{pem,key}",
		"/**/*.{pem|key}":        "/**/*.{pem,key}",
		"/**/*.[pem,key]":        "/**/*.{pem,key}",
		"/**/*.(pem|key)":        "/**/*.{pem,key}",
		"/**/*.@(pem|key)":       "/**/*.{pem,key}",
		`/.*/.*\.(pem|key)$`:     "/**/*.{pem,key}",
		`/**/key\d+`:             "/**/key[0-9]*",
		"^ticket-.+":             "ticket-*",
		`/data\private\**`:       "/data/private/**",
		`scripts\run.py`:         "scripts/run.py",
		"/**.pem":                "/**/*.pem",
		"/**{.pem,.key}":         "/**/*{.pem,.key}",
		"/data/private**":        "/data/private*/**",
		"/data/***":              "/data/**",
		"/**/$HOME/.ssh/**":      "",
		"/data/${USER}/**":       "",
		"/data/%USERNAME%/**":    "",
		"/data/{{user}}/**":      "",
		"~/scripts/**":           "",
		"/data/!(public|web)/**": "",
	} {
		if problem, fixes := mistyped(pattern); problem == "" || plainPattern(pattern) || strings.Join(fixes, " ") != want {
			t.Errorf("%q %s: got %q, want %q", pattern, problem, fixes, want)
		}
	}
}

func TestRightPatternsGetNoWarning(t *testing.T) {
	for _, pattern := range []string{
		"/**", "/**/.*", "/**/.env.*", "/**/.*.swp", "/**/*.{pem,key}", "/a/{b/**,c}", "/a/{**/,}x", "/a/{b,{c,d}}/*", "/**/*.tar{,.gz}",
		"/data/My Files/**", "/data/Report *.pdf", "/data/* copy.txt", "/data/Smith, John/**", "/data/a,b.csv", "/data/{My Files,b}/**",
		"/data/John's/**", "/data/a (1).txt", "/data/*(1).txt", "/data/R&D/**", "/data/c++/**", "/data/Q1 - Q2/**", "/data/10:30/**", "/data/报告，一/**",
		"/**/*~", "/**/~$*.docx", "/**/*$*.class", "/**/#*#", "/**/100%", "/**/@types/**", "/**/[0-9]*", "/**/[a-z,]", "/**/*.[ch]", "/**/[!.]*", "/**/[^a-z]",
		`/**/\*.txt`, `/**/\.env`, `/app/\[id\]/**`, `/data/a\,/b`, `/data/end\ `, `/data/\$HOME/**`, `/data/\{a\}`,
		"scripts/**", "scripts/my tools/*.py", "{scripts,bin}/**", "*.py", "ticket-*", "PDF Tools", "public/{pdf,docx}", "[a-m]*",
	} {
		if problem, _ := mistyped(pattern); problem != "" {
			t.Errorf("%q %s", pattern, problem)
		}
	}
}
