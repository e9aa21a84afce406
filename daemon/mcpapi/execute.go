package mcpapi

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/client"
	"skilld/daemon/internal/approval"
	"skilld/daemon/internal/exchange"
)

// maxWait is how long a call waits for a run. The TypeScript SDK gives up after 60 s.
const maxWait = 45 * time.Second

// executeInput is the part of a request that a model may choose. It is no
// client.Request, so that a field added there is not offered by accident.
type executeInput struct {
	Skill       string            `json:"skill"`
	Script      string            `json:"script"`
	Args        []string          `json:"args"`
	Command     string            `json:"command"`
	DetectSkill *bool             `json:"detect_skill"`
	Cwd         string            `json:"cwd"`
	Stdin       string            `json:"stdin"`
	StdinBase64 []byte            `json:"stdin_base64"`
	Env         map[string]string `json:"env"`
	Limits      client.Limits     `json:"limits"`
	Wait        *float64          `json:"wait"`
}

// jobOf starts a call's run, unless the client repeats the call with answers to that run's questions.
func (c *connection) jobOf(call call, in executeInput) (*job, error) {
	if handle := call.request.Params.RequestState; handle != "" {
		return c.handles.find(c, handle)
	}
	request := client.Request{
		Skill: in.Skill, Script: in.Script, Args: in.Args, Command: in.Command, Cwd: in.Cwd,
		DetectSkill: in.Command != "" && (in.DetectSkill == nil || *in.DetectSkill),
		Stdin:       in.Stdin, StdinBase64: in.StdinBase64, Env: in.Env, Limits: in.Limits, Workspace: c.useWorkspace(),
	}
	var streams client.Streams
	if err := call.exchange.TakeStdin(&request, &streams); err != nil {
		return nil, err
	}
	return c.start(call, request, streams, waitTime(in.Wait))
}

func (c *connection) execute(ctx context.Context, call call, in executeInput) (*mcp.CallToolResult, error) {
	j, err := c.jobOf(call, in)
	if err != nil {
		return nil, err
	}
	stopCanceling := context.AfterFunc(ctx, func() { _ = j.stop() })
	defer stopCanceling()
	defer call.reportProgress(ctx)()
	needsInput := call.await(ctx, j, waitTime(in.Wait))
	if needsInput == nil {
		j.awaitStored(ctx)
	}
	// A stopping daemon finishes its calls, and would take no call for a handle.
	if !j.isDone() && c.drain.Err() == nil && stopCanceling() {
		if c.keep(j); needsInput != nil {
			return needsInput, nil
		}
		if offersTasks(call.request) {
			// A task has all the output in its result, so none is taken here.
			return &mcp.CallToolResult{StructuredContent: j}, nil
		}
		return structuredResult(j.progress())
	}
	if <-j.done; ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return call.answer(ctx, j)
}

type waitInput struct {
	Handle string   `json:"handle"`
	Wait   *float64 `json:"wait"`
	Cancel bool     `json:"cancel"`
}

// wait leaves the run alone when its own call is canceled, and keeps the output for the next.
func (c *connection) wait(ctx context.Context, call call, in waitInput) (*mcp.CallToolResult, error) {
	j, err := c.findJob(ctx, call, in.Handle)
	if err != nil {
		return nil, err
	}
	if in.Cancel {
		if err := j.stop(); err != nil {
			return nil, err
		}
	}
	defer call.reportProgress(ctx)()
	switch needsInput := call.await(ctx, j, waitTime(in.Wait)); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case needsInput != nil:
		return needsInput, nil
	case !j.isDone():
		return structuredResult(j.progress())
	}
	return call.answer(ctx, j)
}

// waitTime lowers a longer time, since a model does not know its client's timeout.
func waitTime(seconds *float64) time.Duration {
	if seconds == nil {
		return maxWait
	}
	return time.Duration(min(*seconds, maxWait.Seconds()) * float64(time.Second))
}

// answer gives the result of a job that is done, and its images.
func (c call) answer(ctx context.Context, j *job) (*mcp.CallToolResult, error) {
	if j.err != nil || j.answer != nil {
		return j.answer, j.err
	}
	result := j.result
	images := c.images(ctx, &result)
	answer, err := structuredResult(result)
	if err != nil {
		return nil, err
	}
	answer.Content = append(answer.Content, images...)
	answer.IsError = result.Status != client.StatusOK
	return answer, nil
}

// reportProgress tells a client that asked for it that the run goes on, which
// also resets the client's own timeout. No notification follows stop.
func (c call) reportProgress(ctx context.Context) (stop func()) {
	token := c.request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	stopped := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		tick := time.Tick(time.Second)
		for seconds := 0; ; seconds++ {
			_ = c.request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
				ProgressToken: token, Progress: float64(seconds), Message: fmt.Sprintf("running for %d s", seconds),
			})
			select {
			case <-stopped:
				return
			case <-tick:
			}
		}
	})
	return func() {
		close(stopped)
		reporting.Wait()
	}
}

// images returns the first of a run's new images, each after its path.
func (c call) images(ctx context.Context, result *client.Result) (content []mcp.Content) {
	room, shown, left := int64(maxImageBytes), 0, 0
	takeTurn := sync.OnceValue(func() error { return c.exchange.TakeTurn(ctx, exchange.Lookup) })
	for _, file := range result.Files {
		if !slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp"}, strings.ToLower(path.Ext(file.Path))) {
			continue
		}
		if shown == maxImages || file.Size > room || takeTurn() != nil {
			left++
			continue
		}
		reader, err := c.ReadFile(approval.WithWaiter(ctx, nil), result.Workspace, file.Path)
		if err != nil {
			continue
		}
		data, err := io.ReadAll(io.LimitReader(reader, room+1))
		reader.Close()
		if media := imageType(data); err == nil && media != "" && int64(len(data)) <= room {
			content = append(content, &mcp.TextContent{Text: fmt.Sprintf("%q:", file.Path)}, &mcp.ImageContent{Data: data, MIMEType: media})
			room, shown = room-int64(len(data)), shown+1
		}
	}
	if left > 0 {
		addHint(result, "%d of the images are not shown; read_file shows one at a time.", left)
	}
	return content
}

func addHint(result *client.Result, format string, args ...any) {
	result.Hint = strings.TrimSpace(result.Hint + " " + fmt.Sprintf(format, args...))
}
