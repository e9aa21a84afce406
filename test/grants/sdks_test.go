package grants

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"skilld/internal/regular"
	"skilld/internal/testdaemon"
)

// testSDKs has the real clients of two model APIs stream from a mock, which echoes the key.
// Then it searches the running sandbox from the host.
func testSDKs(s *site) {
	sdks := filepath.Join(testdaemon.Root(), "test/grants/testdata/sdks")
	if _, err := os.Stat(sdks + "/node_modules"); err != nil && os.Getenv("CI") == "true" {
		s.t.Fatal(err)
	} else if err != nil {
		s.t.Skipf("needs `npm ci --ignore-scripts` in %s", sdks)
	}
	read := make(chan struct{}, 1)
	host := s.newSecureAPI(func(w http.ResponseWriter, r *http.Request) {
		event, token := `data: {"choices":[{"delta":{"content":%q}}]}`, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if r.URL.Path == "/v1/messages" {
			event, token = "event: content_block_delta\n"+`data: {"type":"content_block_delta","delta":{"text":%q}}`, cmp.Or(r.Header.Get("X-Api-Key"), token)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, event+"\n\n", fmt.Sprint("right=", token == key))
		_ = http.NewResponseController(w).Flush()
		select {
		case <-read: // so the first event came by itself
			fmt.Fprintf(w, event+"\n\n", token)
		case <-r.Context().Done():
		}
	})
	s.configure(fmt.Sprintf(`
skills:
  models:
    mounts: [{host_path: %q, container_path: /sdks}]
    env: {OPENAI_BASE_URL: "https://%s/v1", ANTHROPIC_BASE_URL: "https://%[2]s"}
    network: {allow: [%[2]q], ca_file: ca.pem}
    secrets: {OPENAI_API_KEY: {env: TEST_KEY, hosts: [%[2]q]}, ANTHROPIC_API_KEY: {env: TEST_KEY, hosts: [%[2]q]}}
`, sdks, host))
	s.skill("public/models", map[string]string{"scripts/ask.sh": "env >/tmp/env; node /sdks/stream.cjs"})
	cmd := s.Command("run", "models", "ask")
	cmd.Stderr = s.t.Output()
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	s.check(cmd.Start())
	defer func() {
		stdin.Close()
		s.check(cmd.Wait())
	}()
	var printed []string
	for lines := bufio.NewScanner(stdout); lines.Scan() && lines.Text() != "done"; {
		if printed = append(printed, lines.Text()); strings.HasPrefix(lines.Text(), "right=") {
			read <- struct{}{}
		}
	}
	if len(printed) != 4 || printed[0] != "right=true" || printed[2] != "right=true" || !strings.HasPrefix(printed[1], "skilld") || !strings.HasPrefix(printed[3], "skilld") {
		s.t.Fatalf("got %q", printed)
	}
	searchSandbox(s.t, printed[1])
}

// searchSandbox fails if the sandbox that has the placeholder holds the key. That it
// finds the placeholder in each kind of place shows that the search works.
func searchSandbox(t testing.TB, placeholder string) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	namespace := func(process string) string {
		link, _ := os.Readlink(process + "/ns/pid")
		return link
	}
	script := slices.IndexFunc(processes, func(process string) bool {
		environ, _ := os.ReadFile(process + "/environ")
		return bytes.Contains(environ, []byte(placeholder))
	})
	if script < 0 {
		t.Fatal("no process has the placeholder")
	}
	found := map[string]bool{}
	search := func(kind, where string, content []byte) {
		found[kind] = found[kind] || bytes.Contains(content, []byte(placeholder))
		if bytes.Contains(content, []byte(key)) {
			t.Errorf("the key is in %s", where)
		}
	}
	for _, process := range processes {
		if namespace(process) == namespace(processes[script]) {
			environ, _ := os.ReadFile(process + "/environ")
			search("environment", process+"/environ", environ)
			readMemory(process, func(content []byte) { search("memory", process+"/mem", content) })
		}
	}
	root := processes[script] + "/root/"
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		// The image's programs, which the host's may have in /root too, and the packages are the same for every run.
		if err == nil && entry.IsDir() && slices.Contains([]string{"proc", "sys", "usr", "opt", "root", "sdks"}, name) {
			return fs.SkipDir
		}
		// Not by the entry's type: /dev/zero is mounted over a regular file.
		if info, err := os.Lstat(root + name); err == nil && info.Mode().IsRegular() {
			content, _ := regular.Read(os.OpenFile, root+name, 64<<20)
			search("files", name, content)
		}
		return nil
	})
	if !found["environment"] || !found["memory"] || !found["files"] {
		t.Errorf("the placeholder was found only in %v", found)
	}
}

// readMemory reads each mapping that a process can have written to.
func readMemory(process string, use func([]byte)) {
	memory, err := os.Open(process + "/mem")
	if err != nil {
		return
	}
	defer memory.Close()
	maps, _ := os.ReadFile(process + "/maps")
	for line := range strings.Lines(string(maps)) {
		var start, end int64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode); err != nil || !strings.HasPrefix(mode, "rw") {
			continue
		}
		// Pieces overlap, so that none cuts the key.
		for piece := make([]byte, min(end-start, 1<<20)+256); start < end; start += 1 << 20 {
			n, _ := io.NewSectionReader(memory, start, end-start).ReadAt(piece, 0)
			use(piece[:n])
		}
	}
}
