package httpapi_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func TestFiles(t *testing.T) {
	r := newRig(t, withCommands+"limits: {disk: 1MiB}\n")
	const w = "/v1/workspaces/w"
	r.want(r.ask("PUT", w+"/files?path=/mnt/user-data/uploads/a/b.txt", "one\n"), 200, `"size":4`)
	if result := r.command("w", "echo two >>../uploads/a/b.txt; echo 12 >../outputs/o"); fmt.Sprint(result.Files) != "[{/mnt/user-data/outputs/o 3}]" {
		t.Errorf("got %+v", result)
	}
	if result := r.command("w", "true"); len(result.Files) > 0 {
		t.Errorf("a run that wrote nothing has %v", result.Files)
	}
	r.want(r.ask("GET", w+"/files?path=../uploads/a/b.txt", ""), 200, "one\ntwo\n")
	r.want(r.ask("GET", w+"/files?path=../uploads/a/b.txt", "", "Range", "bytes=4-"), 206, "two\n")
	r.want(r.ask("GET", w+"/files?path=../uploads/a/b.txt", "", "Range", "bytes=99-"), 416, "invalid_range")
	r.want(r.ask("GET", w+"/stat?path=../uploads/a", ""), 200, `"type":"folder"`)
	r.want(r.ask("GET", w+"/list?path=/mnt/skills/public", ""), 200, "/mnt/skills/public/alpha")
	r.want(r.ask("GET", w+"/glob?pattern=/mnt/user-data/**/*.txt", ""), 200, "uploads/a/b.txt")
	r.want(r.ask("GET", w+"/grep?pattern=T.o&regexp=1&ignore_case=true&path=/mnt/user-data", ""), 200, `"line":2,"text":"two"`)
	r.want(r.ask("GET", w+"/grep?patern=x", ""), 400, "did you mean pattern")
	r.want(r.ask("PUT", w+"/files?path=/mnt/skills/public/alpha/x", ""), 403, "read_only")
	r.want(r.ask("PUT", w+"/files?path=big", strings.Repeat("x", 1<<20+1), "Expect", "100-continue"), 413, "file_too_large")
	r.want(r.ask("DELETE", w+"/files?path=../uploads/a", ""), 409, "folder_not_empty")
	r.want(r.ask("DELETE", w+"/files?path=../uploads/a&recursive=true", ""), 204, "")
	r.want(r.ask("GET", w+"/files?path=../uploads/a/b.txt", ""), 404, "file_not_found")

	// What a script leaves leads nowhere, and hangs nothing.
	r.command("w", "ln -s /etc/passwd link; ln -s ../../../../../../../skilld.yaml up; mkfifo fifo")
	r.want(r.ask("GET", w+"/files?path=link", ""), 403, "outside_mounts")
	r.want(r.ask("PUT", w+"/files?path=up", "x"), 403, "outside_mounts")
	r.want(r.ask("GET", w+"/files?path=fifo", ""), 409, "not_a_regular_file")

	ephemeral := r.command("", "echo kept >../outputs/o")
	r.want(r.ask("GET", "/v1/workspaces/"+ephemeral.ID+"/files?path="+ephemeral.Files[0].Path, ""), 200, "kept")
	r.want(r.ask("GET", "/v1/workspaces", ""), 200, `"name":"w"`)
	r.want(r.ask("DELETE", w, ""), 204, "")
	r.want(r.ask("GET", w+"/list", ""), 200, `"files":[]`)
	r.want(r.ask("DELETE", w, ""), 404, "workspace_not_found")
	for _, event := range []string{"file_write", "file_delete", "workspace_remove"} {
		if log := r.audit("--event", event); strings.Count(log, "\n") != 1 {
			t.Errorf("want one %s, got %s", event, log)
		}
	}
}

func TestRulesBindFilesAndScriptsAlike(t *testing.T) {
	needFUSE(t)
	r := newRig(t, withCommands+`permissions:
  - {operations: [read], paths: ["/**/denied"], mode: deny}
  - {operations: [write], paths: ["/**/*.key"], mode: deny}
`)
	const w = "/v1/workspaces/w"
	r.want(r.ask("PUT", w+"/files?path=denied", "secret"), 200, "")
	r.want(r.ask("POST", "/v1/execute", `{"workspace": "w", "command": "mkdir allowed; ln -s ../denied allowed/link; cat allowed/link"}`),
		200, `"denials":[{"operation":"read","path":"/mnt/user-data/workspace/denied","rule":"deny \"/**/denied\" (skilld.yaml:4)"}]`)
	r.want(r.ask("GET", w+"/files?path=allowed/link", ""), 403, "skilld.yaml:4")
	r.want(r.ask("PUT", w+"/files?path=new/a.key", "x"), 403, "skilld.yaml:5")
	r.want(r.ask("GET", w+"/grep?pattern=secret", ""), 200, `"matches":[]`)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestLargeDataTakesConstantMemory(t *testing.T) {
	const size = 1 << 30
	r := newRig(t, withCommands+"limits: {output: 1MiB}\n")
	_, err := r.WriteFile(t.Context(), "w", "big", io.LimitReader(zeros{}, size))
	r.check(err)
	file, err := r.ReadFile(t.Context(), "w", "big")
	r.check(err)
	defer file.Close()
	if n, err := io.Copy(io.Discard, file); n != size || err != nil {
		t.Errorf("read %d bytes, %v", n, err)
	}
	if result := r.command("w", "cat big"); !result.Truncated || len(result.Stdout) > 1<<20 {
		t.Errorf("got %s with %d bytes", result.Status, len(result.Stdout))
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.Process.Pid))
	r.check(err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	if _, err := fmt.Sscan(peak, &kib); err != nil || kib > 128<<10 {
		t.Errorf("the daemon took %d KiB (%v)", kib, err)
	}
}
