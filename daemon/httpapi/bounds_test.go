package httpapi_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"skilld/internal/testdaemon"
)

var waitingRequests = flag.Int("waiting", 32, "the number of requests in the tests of peak memory")

// wire is a connection on which a test sends and reads at its own pace.
type wire struct {
	net.Conn
	r rig
	// wait, for an MCP call, asks for a run that has answered with a handle.
	wait func(handle string) wire
}

var runHandle = regexp.MustCompile(`"handle":"([^"]+)"`)

func (r rig) dial(network, address string) wire {
	conn, err := net.Dial(network, address)
	r.check(err)
	r.Cleanup(func() { conn.Close() })
	return wire{Conn: conn, r: r}
}

// post sends a request that announces some bytes more than its body has.
func (w wire) post(target, header string, missing int, body ...string) {
	length := missing
	for _, part := range body {
		length += len(part)
	}
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nAccept: */*\r\n%sContent-Length: %d\r\n\r\n", target, header, length)
	for _, part := range body {
		_, _ = out.WriteString(part)
	}
	_ = out.Flush()
}

func (w wire) answer() string {
	response, err := http.ReadResponse(bufio.NewReader(w), nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if found := runHandle.FindSubmatch(body); found != nil {
		return w.wait(string(found[1])).answer()
	}
	return string(body)
}

// caller returns a function that sends the arguments of execute over a transport,
// each time on a new connection.
func (r rig) caller(transport string) (send func(arguments string) wire) {
	var calls atomic.Int64
	session := r.ask("POST", "/mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`,
		"Content-Type", "application/json", "Accept", "*/*").Header.Get("Mcp-Session-Id")
	var call func(tool, arguments string) wire
	call = func(tool, arguments string) wire {
		w := r.dial("unix", r.Socket)
		w.wait = func(handle string) wire { return call("wait", `{"handle":"`+handle+`"}`) }
		start := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":`, calls.Add(1), tool)
		w.post("/mcp", "Mcp-Session-Id: "+session+"\r\n", 0, start, arguments, "}}")
		return w
	}
	return func(arguments string) wire {
		if transport == "mcp" {
			return call("execute", arguments)
		}
		w := r.dial("unix", r.Socket)
		w.post("/v1/execute", "", 0, arguments)
		return w
	}
}

// awaitCount waits for a count for as long as it keeps rising.
func (r rig) awaitCount(want int, count func() int) {
	for seen := 0; seen < want; {
		last := seen
		r.Eventually(fmt.Sprint("a count above ", last), func() bool { seen = count(); return seen > last })
	}
}

func (r rig) wantPeakUnder300MiB() {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.Process.Pid))
	if err != nil {
		r.Skip(err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var peak int
	_, err = fmt.Sscan(rest, &peak)
	r.check(err)
	if r.Logf("peak RSS: %d MiB", peak>>10); peak>>10 >= 300 {
		r.Error("the daemon held too much")
	}
}

const oneAtATime = withCommands + "capacity: {runs: 1, queue: 4096, wait: 20m}\nlimits: {timeout: 20m}\n"

func TestPeakMemoryOfQueuedStdin(t *testing.T) {
	stdin := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(stdin)
	// Only the end is hashed, which is quicker, and shows a shift as well.
	arguments := `{"command": "tail -c 9999 | sha256sum", "stdin_base64": "` + base64.StdEncoding.EncodeToString(stdin) + `"}`
	want := fmt.Sprintf("%x", sha256.Sum256(stdin[len(stdin)-9999:]))
	for _, transport := range []string{"http", "mcp"} {
		t.Run(transport, func(t *testing.T) {
			r := newRig(t, oneAtATime)
			finish, send := r.hold(), r.caller(transport)
			answers := make(chan string, *waitingRequests)
			for lane := range 32 {
				go func() {
					for i := lane; i < cap(answers); i += 32 {
						w := send(arguments)
						go func() { answers <- w.answer() }()
					}
				}()
			}
			r.awaitCount(cap(answers), func() int { return r.Metric("skilld_queue_length") + len(answers) })
			refused := len(answers)
			t.Logf("%d of %d were refused", refused, cap(answers))
			finish()
			for i := range cap(answers) {
				// It takes hundreds of requests to overload the daemon.
				if got := <-answers; !strings.Contains(got, want) && (i >= refused || !strings.Contains(got, "overloaded") || cap(answers) < 200) {
					t.Fatalf("got %.300s", got)
				}
			}
			r.wantPeakUnder300MiB()
		})
	}
}

func TestPeakMemoryOfUnreadBinaryOutput(t *testing.T) {
	for _, transport := range []string{"http", "mcp"} {
		t.Run(transport, func(t *testing.T) {
			r := newRig(t, oneAtATime)
			send := r.caller(transport)
			var last wire
			for i := range *waitingRequests {
				last = send(`{"command": "yes $'\\377' | head -c 8M"}`)
				r.awaitCount(i+1, func() int { return r.Metric(`skilld_runs_total{status="ok"}`) })
			}
			want := "All 8388608 bytes"
			if transport == "http" {
				want = `"stdout_base64":"` + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("\xff\n"), 4<<20)) + `"`
			}
			if got := last.answer(); !strings.Contains(got, want) {
				t.Errorf("got %.300s", got)
			}
			r.wantPeakUnder300MiB()
		})
	}
}

func TestOneCallerLeavesDescriptorsForAnother(t *testing.T) {
	t.Parallel()
	const greedy, other = "Authorization: Bearer greedy-0123456789\r\n", "Authorization: Bearer other-0123456789\r\n"
	r := rig{t, testdaemon.New(t, map[string]string{
		"skilld.yaml": withCommands + "listen: {address: 127.0.0.1:0}\nprofiles: {a: {token_file: a}, b: {token_file: b}}",
		"a":           "greedy-0123456789", "b": "other-0123456789",
	})}
	r.Wrapper = []string{"bash", "-c", `ulimit -n 256 && exec "$@"`, "-"}
	r.Start()
	for network, address := range map[string]string{"unix": r.Socket, "tcp": r.tcpAddress()} {
		for _, stall := range []func(wire){
			func(wire) {},
			func(w wire) { fmt.Fprint(w, "GET /v1/skills HTTP/1.1\r\n") },
			func(w wire) { w.post("/v1/execute", greedy, 1, "{") },
			func(w wire) { w.post("/mcp", greedy, 1, "{") },
		} {
			for range 300 {
				stall(r.dial(network, address))
			}
			w := r.dial(network, address)
			w.post("/v1/execute", other, 0, `{"command": "echo served"}`)
			if got := w.answer(); !strings.Contains(got, `"stdout":"served\n"`) {
				t.Fatalf("on %s: %s", network, got)
			}
		}
	}
	w := r.dial("unix", r.Socket)
	w.post("/v1/execute", greedy, 0, `{"command": "true"}`)
	if got := w.answer(); !strings.Contains(got, "too many requests under way") || strings.Contains(r.Log(), "too many open files") {
		t.Errorf("got %s, and the log:\n%s", got, r.Log())
	}
}

func TestStringsThatAreNotUnicodeAreRefused(t *testing.T) {
	r := newRig(t, withCommands)
	long := strings.Repeat("x", 100<<10)
	for _, transport := range []string{"http", "mcp"} {
		send := r.caller(transport)
		for bad, cause := range map[string]string{"\xe9": "is not UTF-8", `\ud83d`: "has a lone surrogate", `\ude00\ud83d`: "has a lone surrogate"} {
			for _, test := range [][2]string{
				{"/stdin", `"stdin": "BAD"`}, {"/stdin", `"stdin": "` + long + `BAD"`}, {"/args/1", `"args": ["", "BAD"]`},
				{"/env/A", `"env": {"A": "BAD"}`}, {"/env/", `"env": {"BAD": ""}`}, {"/secrets/A", `"secrets": {"A": "hunterBAD"}`},
			} {
				got := send(`{"command": "cat", ` + strings.ReplaceAll(test[1], "BAD", bad) + "}").answer()
				if !strings.Contains(got, test[0]) || !strings.Contains(got, cause) || !strings.Contains(got, "invalid_request") || strings.Contains(got, "hunter") {
					t.Errorf("%s, %q in %s: %.300s", transport, bad, test[0], got)
				}
			}
		}
		for _, padding := range []string{"", long} {
			got := send(`{"command": "tail -c 8 | base64", "stdin": "` + padding + `\ud83d\ude00\ufffd\u0000"}`).answer()
			if want := base64.StdEncoding.EncodeToString([]byte("😀\ufffd\x00")); !strings.Contains(got, want) {
				t.Errorf("%s: %.300s", transport, got)
			}
		}
	}
	r.want(r.ask("POST", "/v1/execute", "{\"command\": \"cat \xe9\"}\n", "Content-Type", "application/vnd.skilld.request-stdin"), 400, "is not UTF-8")
	r.want(r.ask("POST", "/v1/execute", "\xff\xfe\"\x00\x3d\xd8\"\x00"), 400, "lone surrogate")
	r.want(r.ask("POST", "/v1/activate", `{"message": "/alpha \ud83d"}`), 400, "lone surrogate")
}

// A field in capitals is not spooled, so it meets the service's own check.
func TestSpooledStdinHasTheServicesLimit(t *testing.T) {
	r := newRig(t, withCommands)
	for _, field := range []string{"stdin", "STDIN"} {
		request := `{"command": "wc -c", "` + field + `": "` + strings.Repeat("x", 8<<20)
		r.want(r.ask("POST", "/v1/execute", request+`"}`), 200, `"stdout":"8388608\n"`)
		r.want(r.ask("POST", "/v1/execute", request+`x"}`), 413, "stdin is limited to 8 MiB")
	}
	long := strings.Repeat("eHh4", 10<<10)
	r.want(r.ask("POST", "/v1/execute", `{"command": "cat", "stdin": "`+long+`", "stdin_base64": "eA=="}`), 400, "not both")
	r.want(r.ask("POST", "/v1/execute", `{"command": "cat", "stdin_base64": "`+long+`!"}`), 400, "not base64")
	r.want(r.ask("POST", "/v1/execute", `{"command": "tail -c 5", "stdin": "`+long+"\"}\n!", "Content-Type", "application/vnd.skilld.request-stdin"), 200, `"eHh4!"`)
}
