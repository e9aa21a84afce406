package cases

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"skilld/client"
	"skilld/internal/yamlfile"
)

// parse reads source as the cases of a skill that lies beside a file, secret.
func parse(t *testing.T, source string) ([]testCase, []yamlfile.Mistake) {
	t.Helper()
	top := t.TempDir()
	dir := filepath.Join(top, "skill")
	err := errors.Join(
		os.MkdirAll(dir+"/tests", 0o755), os.WriteFile(dir+"/tests/cases.yaml", []byte(source), 0o644),
		os.WriteFile(dir+"/in.txt", nil, 0o644), os.WriteFile(top+"/secret", nil, 0o644),
		os.Symlink("../secret", dir+"/link"), syscall.Mkfifo(dir+"/pipe", 0o644),
	)
	if err != nil {
		t.Fatal(err)
	}
	_, all, problems := read(Skill{Dir: dir})
	return all, problems
}

func TestValuesStayAsWritten(t *testing.T) {
	const source = `version: 1
cases:
  - &first
    name: 007
    script: a.sh
    args: [007, 1.10, no, 0x1F, 2025-01-02, "", "null"]
    env: {A: 010}
    stdin: |
      é
    files: {a/../b.txt: {from: in.txt}}
    limits: {timeout: 5}
    expect: {exit_code: 010, status: Failed} # ten
  - {<<: *first, name: second, expect: {stdout: ""}}
---
`
	first := testCase{
		name: "007", line: 3, stdin: content{text: "é\n"},
		request: client.Request{
			Script: "a.sh", Args: []string{"007", "1.10", "no", "0x1F", "2025-01-02", "", "null"},
			Env: map[string]string{"A": "010"}, Limits: client.Limits{Timeout: "5"},
		},
		files:  []inputFile{{"/mnt/user-data/workspace/b.txt", content{from: "in.txt"}}},
		expect: expectation{status: "failed", exitCode: new(10)},
	}
	second := first
	second.name, second.line, second.expect = "second", 13, expectation{status: "ok", stdout: textCheck{equals: &content{}}}

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(source)
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{source, "\ufeff" + source, strings.ReplaceAll(source, "\n", "\r\n"), wide} {
		if got, problems := parse(t, saved); !reflect.DeepEqual(got, []testCase{first, second}) {
			t.Errorf("%.20q: got %+v, %v", saved, got, problems)
		}
	}
}

func TestMistakes(t *testing.T) {
	const head = "cases:\n  - name: a\n    script: a.sh\n"
	with := func(line string) string { return head + "    " + line + "\n    expect: {status: ok}\n" }
	expecting := func(line string) string { return head + "    expect:\n      " + line + "\n" }
	bomb := "cases:\n  - &a0 {name: a}\n"
	for i := 1; i < 15; i++ {
		bomb += fmt.Sprintf("  - &a%d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for _, c := range [][2]string{
		{"# nothing\n", "1: the file is empty"},
		{"cases: []", "1: expected a list of cases, found an empty list"},
		{"- name: a", "1: expected the file, a map of cases, version"},
		{"version: 2\n" + expecting("status: ok"), "1: this skilld reads version 1"},
		{"Cases: []", `1: unknown key "Cases" in the file; did you mean cases?`},
		{head + "\tbad", "indent with spaces"},
		{expecting("status: ok") + "---\ncases: []", "6: a second YAML document"},
		{expecting("status: ok") + "  - {name: a, script: b, expect: {status: ok}}", "6: the case on line 2 is also named"},
		{"#" + strings.Repeat(" ", maxFileSize), "larger than the limit of 1 MiB"},
		{bomb, "1: the file has more than"},
		{"cases: [&a {<<: *a}]", "merge keys loop"},

		{with("script: b.sh"), `4: the key "script" is already on line 3`},
		{with("arg: [x]"), `4: unknown key "arg" in a case; did you mean args?`},
		{with("args: -n 3"), "4: expected a list of arguments"},
		{with("args: [a, ~]"), "4: expected text, found no value"},
		{with("stdin: !x y"), "4: YAML tags"},
		{with(`stdin: {"a": 1}`), "4: unknown key \"a\" in content that is not in quotes"},
		{with("limits: {timeout: soon}"), `4: timeout: cannot read "soon"`},
		{with("limits: {memroy: 1GiB}"), "did you mean memory?"},
		{with("files: {a: x, ./a: y}"), "4: line 4 gives the same file"},
		{with("files: {/etc/a: x}"), `4: "/etc/a" is not beneath`},
		{with("files: {../../skills/a: x}"), "is not beneath"},
		{with("files: {a: {from: ../secret}}"), "escapes"},
		{with("files: {a: {from: /etc/passwd}}"), "escapes"},
		{with("stdin: {from: link}"), "escapes"},
		{with("stdin: {from: pipe}"), "not a regular file"},
		{expecting("stdout: {from: link}"), "escapes"},

		// Each of these would pass whatever the script did.
		{head, "2: a case needs the key expect"},
		{head + "    expect:\n", "4: expected expect"},
		{expecting("{}"), "5: expect is empty"},
		{expecting("stdout_contain: a"), "did you mean stdout_contains"},
		{expecting(`stdout_contains: ""`), "5: the text is empty"},
		{expecting("stdout_contains: []"), "5: expected text to look for"},
		{expecting("stdout_contains: #1"), "found no value"},
		{expecting("stdout_contains: issue #5"), `5: YAML takes "#5" for a comment`},
		{expecting("files: []"), "empty list"},
		{expecting("files: {}"), "empty map"},
		{expecting("files: {a: {}}"), "an expected file is empty"},
		{expecting("files: {a: {exists: false, contains: x}}"), "no content to check"},
		{expecting("denials: [{}]"), "a denial is empty"},
		{expecting("status: timout"), "did you mean timeout?"},
		{expecting("exit_code: 256"), "from 0 to 255"},
	} {
		all, problems := parse(t, c[0])
		var got string
		for _, p := range problems {
			got += fmt.Sprintf("%d: %s\n", p.Line, p.Text)
		}
		if all != nil || !strings.Contains(got, c[1]) {
			t.Errorf("%.200q: want %q, got %q", c[0], c[1], got)
		}
	}
}
