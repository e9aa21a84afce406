package httpapi

import (
	_ "embed"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"skilld/daemon"
	"skilld/daemon/mcpapi"
	"skilld/internal/refusal"
)

//go:embed openapi.yaml
var openAPI string

// call is one request of a known caller.
type call struct {
	*daemon.Session
	w http.ResponseWriter
	r *http.Request
}

// routes are all but /mcp, and /v1/health, which on the Unix socket needs no known caller.
var routes = map[string]func(call) error{
	"POST /v1/execute":                   call.execute,
	"POST /v1/activate":                  call.activate,
	"GET /v1/skills":                     func(c call) error { return c.reply(c.Skills(c.r.Context())) },
	"GET /v1/skills/{name...}":           func(c call) error { return c.reply(c.Skill(c.r.Context(), c.name())) },
	"GET /v1/readiness/{name...}":        func(c call) error { return c.reply(c.Readiness(c.r.Context(), c.name())) },
	"GET /v1/prompt":                     func(c call) error { return c.text(c.Prompt(c.r.Context())) },
	"GET /v1/openapi.yaml":               func(c call) error { return c.text(openAPI, nil) },
	"GET /metrics":                       func(c call) error { c.Metrics().ServeHTTP(c.w, c.r); return nil },
	"GET /v1/workspaces":                 func(c call) error { return c.reply(c.Workspaces(c.r.Context())) },
	"DELETE /v1/workspaces/{name}":       func(c call) error { return c.done(c.RemoveWorkspace(c.r.Context(), c.name())) },
	"GET /v1/workspaces/{name}/files":    call.readFile,
	"PUT /v1/workspaces/{name}/files":    call.writeFile,
	"DELETE /v1/workspaces/{name}/files": call.deleteFile,
	"GET /v1/workspaces/{name}/stat":     call.stat,
	"GET /v1/workspaces/{name}/list":     call.list,
	"GET /v1/workspaces/{name}/glob":     call.glob,
	"GET /v1/workspaces/{name}/grep":     call.grep,

	// For an admin profile.
	"POST /v1/skills":                 call.installSkill,
	"DELETE /v1/skills/{name...}":     func(c call) error { return c.reply(c.RemoveSkill(c.r.Context(), c.name())) },
	"POST /v1/skills/{name}/rollback": func(c call) error { return c.reply(c.RollBackSkill(c.r.Context(), c.name())) },
	"POST /v1/skills/{name}/enable":   func(c call) error { return c.reply(c.EnableSkill(c.r.Context(), c.name())) },
	"POST /v1/skills/{name}/disable":  func(c call) error { return c.reply(c.DisableSkill(c.r.Context(), c.name())) },
	"GET /v1/installed":               func(c call) error { return c.reply(c.InstalledSkills(c.r.Context())) },
}

func newHandler(service *daemon.Service, sessions *mcpapi.Sessions) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/health", func(w http.ResponseWriter, r *http.Request) {
		if err := (call{w: w}).reply(service.Health(r.Context())); err != nil {
			_, code := refusal.Of(err)
			writeProblem(w, Problem(refusal.Unavailable.Errorf(code, "no script can run; `skilld doctor` gives the cause")))
		}
	})
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		patient := r.WithContext(r.Context())
		patient.Body = io.NopCloser(call{w: w, r: r}.body())
		if err := sessions.Serve(w, patient, peer(r)); err != nil {
			writeProblem(w, Problem(err))
		}
	})
	for pattern, handle := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			session, err := service.Identify(peer(r))
			if err == nil {
				err = handle(call{session, w, r})
			}
			if err != nil {
				writeProblem(w, Problem(err))
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A body that nobody reads is drained by net/http, which must not wait for ever.
		if r.ContentLength != 0 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stall))
		}
		if isRemote(connOf(r)) {
			if _, err := service.Identify(peer(r)); err != nil {
				turnAway(w, err)
				return
			}
		}
		if _, pattern := mux.Handler(r); pattern == "" {
			w = &asProblems{ResponseWriter: w}
		}
		mux.ServeHTTP(w, r)
	})
}

func peer(r *http.Request) daemon.Peer {
	p := daemon.Peer{Door: "http", Remote: isRemote(connOf(r))}
	if !p.Remote {
		onSocket(connOf(r), func(fd int) { p.UID = socketPeer(fd) })
	}
	// Credentials of any other form are a wrong token, not an absent one.
	p.Token = r.Header.Get("Authorization")
	if scheme, token, _ := strings.Cut(p.Token, " "); strings.EqualFold(scheme, "Bearer") && token != "" {
		p.Token = strings.TrimSpace(token)
	}
	return p
}

func (c call) name() string { return c.r.PathValue("name") }

func (c call) reply(value any, err error) error {
	if err == nil {
		c.w.Header().Set("Content-Type", "application/json")
		_ = writeJSON(c.w, value)
	}
	return err
}

func (c call) text(text string, err error) error {
	if err == nil {
		c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(c.w, text)
	}
	return err
}

func (c call) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
