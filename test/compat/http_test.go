package compat

import (
	"fmt"
	"go/scanner"
	"go/token"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"skilld/client"
	"skilld/internal/testdaemon"
)

func TestRoutes(t *testing.T) {
	t.Parallel()
	compare(t, func(t *testing.T, v version) contract {
		d := v.daemon(t, nil)
		d.Start("--backend", "native")
		return readOpenAPI(t, d.Get("/v1/openapi.yaml"))
	}, "post /v1/execute body application/json.limits.timeout is string", "post /v1/skills query force is boolean",
		"post /v1/execute 200 application/json.usage.wall_ms is always there")
}

func readOpenAPI(t *testing.T, text string) contract {
	var document node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	c := newContract()
	in, out := schemaReader{contract: c, document: document, input: true}, schemaReader{contract: c, document: document}
	for path, item := range as[node](document["paths"]) {
		for method, value := range as[node](item) {
			operation, route := as[node](value), method+" "+path
			if operation == nil {
				continue
			}
			c.offer("%s", route)
			for _, value := range slices.Concat(as[[]any](as[node](item)["parameters"]), as[[]any](operation["parameters"])) {
				parameter := in.resolve(value)
				name := fmt.Sprintf("%s %s %s", route, parameter["in"], parameter["name"])
				in.read(name, parameter["schema"])
				if parameter["required"] == true {
					in.require(name, route)
				}
			}
			in.readContent(route+" body", operation["requestBody"])
			for status, response := range as[node](operation["responses"]) {
				c.offer("%s %s", route, status)
				out.readContent(route+" "+status, response)
			}
		}
	}
	return c
}

func (r schemaReader) readContent(path string, body any) {
	for mediaType, content := range as[node](r.resolve(body)["content"]) {
		r.read(path+" "+mediaType, as[node](content)["schema"])
	}
}

func TestRoutesCheckCanFail(t *testing.T) {
	release, _ := versions(t)
	text := string(must(os.ReadFile(filepath.Join(release.source, "daemon/httpapi/openapi.yaml")))(t))
	tryEdits(t, text, against(text, func(text string) contract { return readOpenAPI(t, text) }),
		edit{from: "can_roll_back: {type: boolean}", to: "can_roll_back: {type: boolean}\n        more: {type: string}"},
		edit{from: "/rollback:", to: "/undo:", breaks: "post /v1/skills/{name}/rollback"},
		edit{from: "can_roll_back: {type: boolean}", to: "can_roll_back: {type: string}", breaks: "can_roll_back is boolean"},
		edit{from: "enabled, can_roll_back]", to: "enabled]", breaks: "can_roll_back is always there"},
		edit{from: "[warning, error]", to: "[error]", breaks: "severity may be warning"},
		edit{from: "name: force,", to: "name: force, required: true,", breaks: "newly demanded: post /v1/skills query force"},
	)
}

var (
	statusRow   = regexp.MustCompile(`(?m)^\| *([45]\d\d[\d, ]*)\|(.*)$`)
	quotedCode  = regexp.MustCompile("`([a-z_]+)`")
	refusalCall = regexp.MustCompile(`\.Errorf\("([a-z_]+)",`)
)

// A code is the release's if its manual lists it, or its source refuses with it.
// Today's source may spell it in any way, such as in a constant.
func TestErrorCodes(t *testing.T) {
	t.Parallel()
	release, today := versions(t)
	before := readErrorCodes(readTree(t, release.source, ".md"), readTree(t, release.source, ".go"))
	if !before.offers["404 is the status of skill_not_found"] || !before.offers["the source has the code invalid_usage"] {
		t.Fatal("the release's codes were not found")
	}
	manual, source := readTree(t, today.source, ".md"), readTree(t, today.source, ".go")
	check := func(manual, source string) []string {
		after := readErrorCodes(manual, "")
		maps.DeleteFunc(after.offers, func(offer string, _ bool) bool { return strings.HasPrefix(offer, "the source") })
		for _, text := range stringLiterals(source) {
			after.offer("the source has the code %s", text)
		}
		return breaks(before, after)
	}
	if broken := check(manual, source); len(broken) > 0 {
		t.Fatal(strings.Join(broken, "\n"))
	}
	tryEdits(t, source, func(edited string) []string { return check(manual, edited) },
		edit{from: `"overloaded"`, to: `"busy"`, breaks: "the source has the code overloaded"})
	tryEdits(t, manual, func(edited string) []string { return check(edited, source) },
		edit{from: "| 429 |", to: "| 503 |", breaks: "429 is the status of overloaded"})
}

func readErrorCodes(manual, source string) contract {
	c := newContract()
	for _, row := range statusRow.FindAllStringSubmatch(manual, -1) {
		for _, code := range quotedCode.FindAllStringSubmatch(row[2], -1) {
			c.offer("the source has the code %s", code[1])
			for status := range strings.SplitSeq(row[1], ",") {
				c.offer("%s is the status of %s", strings.TrimSpace(status), code[1])
			}
		}
	}
	for _, call := range refusalCall.FindAllStringSubmatch(source, -1) {
		c.offer("the source has the code %s", call[1])
	}
	return c
}

// readTree joins the files with a suffix, leaving out tests and installed packages.
func readTree(t *testing.T, root, suffix string) string {
	var all strings.Builder
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case strings.HasSuffix(path, suffix) && !strings.HasSuffix(path, "_test.go"):
			all.Write(must(os.ReadFile(path))(t))
		}
		return nil
	})
	return must(all.String(), err)(t)
}

func stringLiterals(source string) []string {
	var tokens scanner.Scanner
	tokens.Init(token.NewFileSet().AddFile("", -1, len(source)), []byte(source), nil, 0)
	var found []string
	for {
		switch _, kind, text := tokens.Scan(); kind {
		case token.STRING:
			found = append(found, text[1:len(text)-1])
		case token.EOF:
			return found
		}
	}
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	ungranted := httptest.NewServer(http.NotFoundHandler())
	defer ungranted.Close()
	compare(t, func(t *testing.T, v version) contract {
		d := v.daemon(t, map[string]string{
			"skilld.yaml":                      "upstream_proxy: none\nskills: {fetch: {network: {allow: ['127.0.0.1:1']}}}",
			"skills/public/fetch/SKILL.md":     testdaemon.SkillFile("fetch"),
			"skills/public/fetch/scripts/x.sh": `curl -s --noproxy '' "$1"`,
		})
		d.Start("--backend", "native")
		// A metric with labels shows only once it has counted: here a run, a denial and a refusal.
		must(d.Execute(t.Context(), client.Request{Skill: "fetch", Script: "x", Args: []string{ungranted.URL}}))(t)
		if _, err := d.Execute(t.Context(), client.Request{Skill: "absent", Script: "x"}); err == nil {
			t.Fatal("a missing skill ran")
		}
		d.Eventually("the run to be counted", func() bool {
			return d.Metric("skilld_run_duration_seconds_count") > 0 && d.Metric("skilld_refusals_total") > 0
		})
		return readMetrics(d.Get("/metrics"))
	}, "skilld_runs_total has the label status", "skilld_denials_total is a counter", "skilld_refusals_total is a counter", "skilld_pool_claims_total is a counter")
}

var (
	metricType = regexp.MustCompile(`(?m)^# TYPE (skilld_\w+) (\w+)`)
	metricLine = regexp.MustCompile(`(?m)^(skilld_\w+)\{(.*)\}`)
	labelName  = regexp.MustCompile(`(\w+)="`)
)

func readMetrics(text string) contract {
	c := newContract()
	for _, match := range metricType.FindAllStringSubmatch(text, -1) {
		c.offer("%s is a %s", match[1], match[2])
	}
	for _, match := range metricLine.FindAllStringSubmatch(text, -1) {
		for _, label := range labelName.FindAllStringSubmatch(match[2], -1) {
			c.offer("%s has the label %s", match[1], label[1])
		}
	}
	return c
}

func TestMetricsCheckCanFail(t *testing.T) {
	const text = "# TYPE skilld_runs_total counter\nskilld_runs_total{status=\"ok\"} 1\n"
	tryEdits(t, text, against(text, readMetrics),
		edit{from: `"ok"} 1`, to: `"failed",backend="native"} 2`},
		edit{from: "runs_total", to: "jobs_total", breaks: "skilld_runs_total is a counter"},
		edit{from: "counter", to: "gauge", breaks: "is a counter"},
		edit{from: "status", to: "result", breaks: "has the label status"},
	)
}
