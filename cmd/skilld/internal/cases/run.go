package cases

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"skilld/client"
	"skilld/internal/yamlfile"
)

// Service is what a case needs of skilld.
type Service interface {
	Stream(context.Context, client.Request, client.Streams) (*client.Result, error)
	ReadFile(ctx context.Context, workspace, path string) (io.ReadCloser, error)
	WriteFile(ctx context.Context, workspace, path string, content io.Reader) (*client.FileInfo, error)
	RemoveWorkspace(ctx context.Context, name string) error
}

// Skill is a skill that may have cases.
type Skill struct {
	Name, ID string
	Dir      string // on the host
	// Skip says why its cases are not to be run, and Broken why they cannot be.
	Skip, Broken string
}

// Outcome is how a case ended.
type Outcome string

// The outcomes.
const (
	Passed  Outcome = "passed"
	Failed  Outcome = "failed" // it ran, and not as expected
	Errored Outcome = "error"  // it could not be read or run
	Skipped Outcome = "skipped"
)

// Result is the outcome of a case, or a mistake in a file of cases.
type Result struct {
	Skill   string  `json:"skill"`
	Name    string  `json:"name"`
	File    string  `json:"file"`
	Line    int     `json:"line,omitempty"`
	Outcome Outcome `json:"outcome"`
	// Messages say why it did not pass. Each is a summary, then any lines of detail.
	Messages []string `json:"messages,omitempty"`
	WallMS   int64    `json:"wall_ms"`
	// Run is what the service returned, with the ends of its output.
	Run *client.Result `json:"run,omitempty"`
}

// Runner runs the cases of skills.
type Runner struct {
	Service Service
	Jobs    int
	// Filter, if set, picks the cases whose "skill/name" it matches.
	Filter *regexp.Regexp
	// Done gets each result as soon as it and all before it are known.
	Done func(Result)
}

// job is a result in the making. It has no case if the outcome is known.
type job struct {
	result Result
	skill  Skill
	test   *testCase
	done   chan struct{}
}

// Run returns the results in the order of skills and files. Every workspace is
// gone by then, also when ctx is canceled.
func (r Runner) Run(ctx context.Context, skills []Skill) []Result {
	var jobs []*job
	for _, skill := range skills {
		jobs = append(jobs, r.jobs(skill)...)
	}
	go func() {
		var workers errgroup.Group
		workers.SetLimit(r.Jobs)
		for _, j := range jobs {
			workers.Go(func() error {
				r.finish(ctx, j)
				close(j.done)
				return nil
			})
		}
	}()
	results := []Result{}
	for _, j := range jobs {
		<-j.done
		results = append(results, j.result)
		r.Done(j.result)
	}
	return results
}

func (r Runner) jobs(skill Skill) (jobs []*job) {
	name, all, problems := read(skill)
	base := Result{Skill: skill.Name, Name: name, File: Shown(filepath.Join(skill.Dir, name))}
	// No filter hides a mistake: it cannot be known which cases the file meant.
	for _, p := range problems {
		result := base
		result.Line, result.Outcome, result.Messages = p.Line, Errored, []string{p.Text}
		jobs = append(jobs, &job{result: result, done: make(chan struct{})})
	}
	for _, c := range all {
		if r.Filter != nil && !r.Filter.MatchString(skill.Name+"/"+c.name) {
			continue
		}
		j := &job{result: base, skill: skill, done: make(chan struct{})}
		j.result.Name, j.result.Line = c.name, c.line
		if skill.Skip == "" {
			j.test = &c
		} else {
			j.result.Outcome, j.result.Messages = Skipped, []string{skill.Skip}
		}
		jobs = append(jobs, j)
	}
	return jobs
}

// read returns nothing for a skill that has no file of cases.
func read(skill Skill) (name string, _ []testCase, _ []yamlfile.Mistake) {
	const usual = "tests/cases.yaml"
	root, err := os.OpenRoot(skill.Dir)
	if err != nil {
		return usual, nil, []yamlfile.Mistake{{Text: err.Error()}}
	}
	defer root.Close()
	names, err := find(root)
	switch {
	case err != nil:
		return usual, nil, []yamlfile.Mistake{{Text: err.Error()}}
	case len(names) == 0:
		return "", nil, nil
	case len(names) > 1:
		return names[0], nil, []yamlfile.Mistake{{Text: "there are " + strings.Join(names, " and ") + "; keep one"}}
	case skill.Broken != "":
		return names[0], nil, []yamlfile.Mistake{{Text: "the skill does not load: " + skill.Broken}}
	}
	all, problems := load(root, names[0])
	return names[0], all, problems
}

// find takes tests/cases.yaml in any letter case and as .yml, so that no cases
// are passed over in silence.
func find(root *os.Root) (names []string, err error) {
	top, err := fs.ReadDir(root.FS(), ".")
	for _, dir := range top {
		if !strings.EqualFold(dir.Name(), "tests") || !dir.IsDir() && dir.Type() != fs.ModeSymlink {
			continue
		}
		// With the slash, nothing but a folder is opened.
		folder, err := root.Open(dir.Name() + "/.")
		if errors.Is(err, syscall.ENOTDIR) {
			continue
		}
		if err != nil {
			return nil, err
		}
		entries, err := folder.Readdirnames(-1)
		folder.Close()
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if lower := strings.ToLower(entry); lower == "cases.yaml" || lower == "cases.yml" {
				names = append(names, path.Join(dir.Name(), entry))
			}
		}
	}
	return names, err
}

// Shown returns a host path from the current folder, if it lies beneath it.
func Shown(name string) string {
	cwd, _ := os.Getwd()
	cwd, _ = filepath.EvalSymlinks(cwd)
	if rel, err := filepath.Rel(cwd, name); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return name
}

func (r Runner) finish(ctx context.Context, j *job) {
	if j.test == nil {
		return
	}
	result, started := &j.result, time.Now()
	err := ctx.Err()
	if err == nil {
		result.Run, result.Messages, err = r.try(ctx, j.skill, j.test)
	}
	result.WallMS = time.Since(started).Milliseconds()
	switch {
	case ctx.Err() != nil:
		result.Outcome, result.Messages = Skipped, []string{"interrupted"}
	case err != nil:
		result.Outcome, result.Messages = Errored, append(result.Messages, err.Error())
	case len(result.Messages) > 0:
		result.Outcome = Failed
	default:
		result.Outcome = Passed
	}
}

// try runs a case in a workspace of its own, and returns what differs.
func (r Runner) try(ctx context.Context, skill Skill, c *testCase) (run *client.Result, differences []string, err error) {
	root, err := os.OpenRoot(skill.Dir)
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	request := c.request
	request.Skill, request.Workspace = skill.ID, "test-"+strings.ToLower(rand.Text())
	defer func() {
		// A refused run may have made none.
		if left := r.Service.RemoveWorkspace(context.WithoutCancel(ctx), request.Workspace); left != nil && !isNotFound(left) {
			err = errors.Join(err, left)
		}
	}()

	for _, file := range c.files {
		data, err := file.read(root)
		if err == nil {
			_, err = r.Service.WriteFile(ctx, request.Workspace, file.path, bytes.NewReader(data))
		}
		if err != nil {
			return nil, nil, fmt.Errorf("input file: %w", err)
		}
	}
	stdin, err := c.stdin.read(root)
	if err != nil {
		return nil, nil, fmt.Errorf("stdin: %w", err)
	}
	if run, err = r.Service.Stream(ctx, request, client.Streams{Stdin: bytes.NewReader(stdin)}); err != nil {
		return nil, nil, err
	}
	check := checker{service: r.Service, skill: root, run: run}
	err = check.all(ctx, c.expect)
	run.Stdout, run.Stderr, run.StdoutBase64, run.StderrBase64 = tail(run.Stdout), tail(run.Stderr), nil, nil
	return run, check.differences, err
}
