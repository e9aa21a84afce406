package httpapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/legacy"

	"skilld/client"
	"skilld/internal/testdaemon"
)

const withCommands = "version: 1\ncommands: true\n"

func skillFile(name string) string {
	return "---\nname: " + name + "\ndescription: Does <" + name + ">.\n---\nInstructions.\n"
}

// rig is a real daemon with the skills alpha and beta.
type rig struct {
	*testing.T
	*testdaemon.Daemon
}

func newRig(t *testing.T, config string, more ...string) rig {
	t.Parallel()
	files := map[string]string{
		"skilld.yaml":                         config,
		"skills/public/alpha/SKILL.md":        skillFile("alpha"),
		"skills/public/alpha/scripts/bash.sh": `eval "$1"`,
		"skills/custom/beta/SKILL.md":         skillFile("beta"),
	}
	for ; len(more) > 0; more = more[2:] {
		files[more[0]] = more[1]
	}
	return rig{t, testdaemon.Start(t, files)}
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) command(workspace, command string) *client.Result {
	r.Helper()
	result, err := r.Execute(r.Context(), client.Request{Command: command, Workspace: workspace})
	r.check(err)
	return result
}

func (r rig) wantCode(err error, code string) {
	r.Helper()
	if refused, ok := errors.AsType[*client.Error](err); !ok || refused.Code != code {
		r.Errorf("got %#v, want the code %s", err, code)
	}
}

type answer struct {
	*http.Response
	body string
}

// ask sends a request, and holds the answer against the OpenAPI file. Headers
// are pairs of key and value.
func (r rig) ask(method, path, body string, header ...string) answer {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), method, "http://skilld"+path, strings.NewReader(body))
	r.check(err)
	for ; len(header) > 0; header = header[2:] {
		request.Header.Set(header[0], header[1])
	}
	transport := &http.Transport{ExpectContinueTimeout: time.Minute, DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", r.Socket) }}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	r.check(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	r.check(err)
	if bytes.Contains(data, []byte(r.Dir)) {
		r.Errorf("%s %s shows a host path: %s", method, path, data)
	}

	doc, err := openapi3.NewLoader().LoadFromFile("openapi.yaml")
	r.check(err)
	doc.Servers = nil
	router, err := legacy.NewRouter(doc)
	r.check(err)
	route, params, err := router.FindRoute(request)
	switch {
	case err != nil:
	case response.Header.Get("Content-Type") == "application/x-ndjson":
		for line := range bytes.Lines(data) {
			var event any
			r.check(json.Unmarshal(line, &event))
			r.check(doc.Components.Schemas["Event"].Value.VisitJSON(event))
		}
	default:
		r.check(openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route, PathParams: params},
			Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(data)),
		}))
	}
	return answer{response, string(data)}
}

func (r rig) want(a answer, status int, text string) {
	r.Helper()
	if a.StatusCode != status || !strings.Contains(a.body, text) {
		r.Errorf("%s: got %d %.300s, want %d with %s", a.Request.URL, a.StatusCode, a.body, status, text)
	}
}

// audit returns the audit log's JSON, filtered by flags.
func (r rig) audit(flags ...string) string {
	r.Helper()
	out, err := r.Command(append([]string{"audit", "--json"}, flags...)...).Output()
	r.check(err)
	return string(out)
}

// sleeper returns a command that sleeps long, and tells whether it is running.
func sleeper() (command string, running func() bool) {
	seconds := "300." + strconv.FormatInt(time.Now().UnixNano(), 10)
	return "sleep " + seconds, func() bool {
		files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, file := range files {
			if args, _ := os.ReadFile(file); string(args) == "sleep\x00"+seconds+"\x00" {
				return true
			}
		}
		return false
	}
}

func needFUSE(t *testing.T) {
	fuse, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil && os.Getenv("CI") == "true" && os.Geteuid() == 0 {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	fuse.Close()
}
