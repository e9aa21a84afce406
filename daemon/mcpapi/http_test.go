package mcpapi

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"skilld/daemon"
	"skilld/daemon/internal/exchange"
	"skilld/internal/refusal"
	"skilld/internal/testdaemon"
)

const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`

// server is the MCP handler of a service with the profiles a and b. Each has its
// name as its token, and as the name of its one skill.
type server struct {
	*testing.T
	*Sessions
	host *testdaemon.Daemon
}

func newServer(t *testing.T) server {
	t.Parallel()
	host := testdaemon.New(t, map[string]string{
		"skilld.yaml": "profiles: {a: {token_file: a.token, use: [a]}, b: {token_file: b.token, use: [b]}}",
		"a.token":     "a", "skills/public/a/SKILL.md": "---\nname: a\ndescription: Only for a.\n---\n",
		"b.token": "b", "skills/public/b/SKILL.md": "---\nname: b\ndescription: Only for b.\n---\n",
	})
	service, err := daemon.New(daemon.Options{
		Config: filepath.Join(host.Dir, "skilld.yaml"), Skills: []string{filepath.Join(host.Dir, "skills")}, State: filepath.Join(host.Dir, "state"),
	})
	if err != nil {
		t.Fatal(err)
	}
	sessions := NewSessions(context.Background(), service)
	t.Cleanup(func() {
		sessions.Close()
		service.Close()
	})
	return server{t, sessions, host}
}

// ask returns the answer, and the code of a refusal.
func (d server) ask(method, target, token, id, body string) (*httptest.ResponseRecorder, string) {
	r := httptest.NewRequestWithContext(d.Context(), method, target, strings.NewReader(body))
	r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"*/*"}, sessionHeader: {id}}
	w := httptest.NewRecorder()
	if err := d.Serve(w, r, daemon.Peer{Token: token, Remote: true}); err != nil {
		_, code := refusal.Of(err)
		return w, code
	}
	return w, ""
}

func (d server) begin(token string) string {
	d.Helper()
	w, code := d.ask(http.MethodPost, "/mcp", token, "", initialize)
	if w.Header().Get(sessionHeader) == "" {
		d.Fatalf("no session: %s %s", code, w.Body)
	}
	return w.Header().Get(sessionHeader)
}

func (d server) prompts(token, id string) string {
	w, code := d.ask(http.MethodPost, "/mcp", token, id, `{"jsonrpc":"2.0","id":2,"method":"prompts/list"}`)
	return code + w.Body.String()
}

// change calls edit for each session, and returns their number.
func (d server) change(edit func(*session)) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.byID {
		edit(s)
	}
	return len(d.byID)
}

func (d server) count() int { return d.change(func(*session) {}) }

func TestSessionIsItsCallers(t *testing.T) {
	d := newServer(t)
	for own, other := range map[string]string{"a": "b", "b": "a"} {
		id := d.begin(own)
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
			if _, code := d.ask(method, "/mcp", other, id, ""); code != "session_not_found" {
				t.Errorf("%s by another caller: %q", method, code)
			}
		}
		got := d.prompts(own, id)
		if !strings.Contains(got, "Only for "+own) || strings.Contains(got, "Only for "+other) || strings.Contains(got, `"public"`) {
			t.Errorf("%s sees %s", own, got)
		}
		d.ask(http.MethodDelete, "/mcp", own, id, "")
		if got := d.prompts(own, id); got != "session_not_found" {
			t.Errorf("after DELETE: %s", got)
		}
	}
}

func TestRevokedTokenEndsAnOpenStream(t *testing.T) {
	d := newServer(t)
	id := d.begin("a")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		d.ask(http.MethodGet, "/mcp", "a", id, "")
	}()
	d.host.Eventually("the stream", func() (open bool) {
		d.change(func(s *session) { open = s.active > 0 })
		return open
	})
	d.host.Write("a.token", "renewed")
	d.service.Reload()
	<-ended
	if got := d.prompts("a", id) + " " + d.prompts("renewed", id); got != "invalid_token session_not_found" {
		t.Error(got)
	}
}

func TestSessionsAreBounded(t *testing.T) {
	d := newServer(t)
	others := d.begin("b")
	first, second := d.begin("a"), d.begin("a")
	for range maxSessions - 2 {
		d.begin("a")
	}
	d.prompts("a", first)
	d.begin("a")
	if got := d.prompts("a", second); got != "session_not_found" || d.count() != maxSessions+1 {
		t.Errorf("%d sessions, and the longest idle says %s", d.count(), got)
	}
	if got := d.prompts("a", first) + d.prompts("b", others); strings.Count(got, "Only for") != 2 {
		t.Error(got)
	}
	d.change(func(s *session) { s.active++ })
	if _, code := d.ask(http.MethodPost, "/mcp", "a", "", initialize); code != "too_many_sessions" {
		t.Errorf("got %q", code)
	}
	d.begin("b")
}

func TestIdleSessionExpiresAndLeavesItsFiles(t *testing.T) {
	d := newServer(t)
	id := d.begin("a")
	d.ask(http.MethodPost, "/mcp", "a", id, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"write_file","arguments":{"path":"f","content":""}}}`)
	var folder string
	dayAgo := time.Now().Add(-24 * time.Hour)
	d.change(func(s *session) {
		folder = filepath.Join(d.host.Dir, "state/workspaces/named/a", s.workspace)
		_ = os.Chtimes(folder, dayAgo, dayAgo)
		s.touched.Store(dayAgo.Unix())
	})
	d.host.Eventually("a live session to keep its workspace", func() bool {
		info, err := os.Stat(folder)
		return err == nil && time.Since(info.ModTime()) < time.Hour
	})
	d.change(func(s *session) { s.lastUsed = time.Now().Add(-idleFor) })
	d.host.Eventually("the session to expire", func() bool { return d.count() == 0 })
	once, cancel := context.WithCancel(t.Context())
	cancel()
	d.service.KeepHouse(once)
	if _, err := os.Stat(filepath.Join(folder, "user-data/workspace/f")); err != nil {
		t.Error(err)
	}
}

func TestBadRequestsLeaveNoSession(t *testing.T) {
	d := newServer(t)
	for _, c := range []struct {
		method, target, body string
		status               int
		code                 string
	}{
		{http.MethodPost, "/mcp", "{", http.StatusOK, "invalid_request"},
		{http.MethodPost, "/mcp", "{}", http.StatusBadRequest, ""},
		{http.MethodPost, "/mcp", strings.Repeat(" ", exchange.MaxBody+1), http.StatusOK, "request_too_large"},
		{http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, http.StatusOK, ""},
		{http.MethodGet, "/mcp", "", http.StatusMethodNotAllowed, ""},
		{http.MethodPost, "/mcp?workspace=../b", initialize, http.StatusOK, "invalid_workspace"},
		{http.MethodPost, "/mcp?workpsace=chat", initialize, http.StatusOK, "invalid_request"},
	} {
		if w, code := d.ask(c.method, c.target, "a", "", c.body); w.Code != c.status || code != c.code || d.count() != 0 {
			t.Errorf("%s %s %.40s: got %d %q and %d sessions", c.method, c.target, c.body, w.Code, code, d.count())
		}
	}
}

func TestABatchWithMoreCallsThanTurnsIsAnswered(t *testing.T) {
	d := newServer(t)
	var calls []string
	for id := range 20 {
		calls = append(calls, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"list_skills"}}`, id))
	}
	w, code := d.ask(http.MethodPost, "/mcp", "a", d.begin("a"), "["+strings.Join(calls, ",")+"]")
	if got := strings.Count(w.Body.String(), `"structuredContent"`); got != len(calls) {
		t.Errorf("got %d answers: %s %.300s", got, code, w.Body)
	}
}

func TestASessionKeepsNoLongMessage(t *testing.T) {
	d := newServer(t)
	w, _ := d.ask(http.MethodPost, "/mcp", "a", "", strings.Replace(initialize, `"t"`, `"`+strings.Repeat("t", 100<<10)+`"`, 1))
	if !strings.Contains(w.Body.String(), "request_too_large") {
		t.Errorf("got %.300s", w.Body)
	}
}

func TestLongContentIsWrittenExactly(t *testing.T) {
	d := newServer(t)
	text := strings.Repeat("é\n", 10<<10)
	for encoding, content := range map[string]string{"text": text, "base64": base64.StdEncoding.EncodeToString([]byte(text)) + "\n"} {
		id := d.begin("a")
		w, _ := d.ask(http.MethodPost, "/mcp", "a", id, fmt.Sprintf(
			`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"write_file","arguments":{"path":%q,"encoding":%[1]q,"content":%q}}}`, encoding, content))
		files, _ := filepath.Glob(d.host.Dir + "/state/workspaces/*/a/*/user-data/workspace/" + encoding)
		if got, _ := os.ReadFile(strings.Join(files, "")); string(got) != text {
			t.Errorf("%s: %d bytes were written: %.300s", encoding, len(got), w.Body)
		}
	}
}
