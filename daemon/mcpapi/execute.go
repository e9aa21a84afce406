package mcpapi

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/client"
	"skilld/daemon"
	"skilld/daemon/internal/exchange"
	"skilld/daemon/internal/spool"
	"skilld/mounts"
)

// Cut output goes to /tmp: it stays with the workspace, no rule governs it, and
// it is neither among a run's outputs nor in the folder of --dir.
const (
	savedDir     = "/tmp"
	savedPattern = "run-*.{stdout,stderr}"
	maxSaved     = 20
)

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
}

func (c *connection) execute(ctx context.Context, call call, in executeInput) (*mcp.CallToolResult, error) {
	request := client.Request{
		Skill: in.Skill, Script: in.Script, Args: in.Args, Command: in.Command, Cwd: in.Cwd,
		DetectSkill: in.Command != "" && (in.DetectSkill == nil || *in.DetectSkill),
		Stdin:       in.Stdin, StdinBase64: in.StdinBase64, Env: in.Env, Limits: in.Limits, Workspace: c.useWorkspace(),
	}
	var streams client.Streams
	if err := call.exchange.TakeStdin(&request, &streams); err != nil {
		return nil, err
	}
	stdout, stderr := call.exchange.Capture(), call.exchange.Capture()
	// A remote daemon would not cut output that has a writer, so that comes in the result.
	if _, local := call.API.(*daemon.Session); local {
		streams.Stdout, streams.Stderr = stdout, stderr
	}
	stop := call.reportProgress(ctx)
	result, err := call.Stream(ctx, request, streams)
	stop()
	if err := cmp.Or(err, ctx.Err(), call.exchange.Err(), stdout.Err(), stderr.Err()); err != nil {
		return nil, err
	}
	result.Stdout, result.StdoutBase64 = call.shorten(ctx, result, "stdout", output(stdout, result.Stdout, result.StdoutBase64), maxStdout)
	result.Stderr, result.StderrBase64 = call.shorten(ctx, result, "stderr", output(stderr, result.Stderr, result.StderrBase64), maxStderr)
	if len(result.Files) > maxItems {
		addHint(result, "Only %d of the %d new files are listed; list_files shows all in %s.", maxItems, len(result.Files), mounts.OutputsDir)
		result.Files = result.Files[:maxItems]
	}
	images := call.images(ctx, result)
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

// output returns a stream from the one place that has it.
func output(captured *spool.Capture, text string, exact []byte) *io.SectionReader {
	if exact == nil {
		exact = []byte(text)
	}
	if len(exact) == 0 {
		return captured.Reader()
	}
	return io.NewSectionReader(bytes.NewReader(exact), 0, int64(len(exact)))
}

// shorten returns the two ends of a long stream, and saves all of it.
func (c call) shorten(ctx context.Context, result *client.Result, stream string, data *io.SectionReader, limit int64) (shown string, exact []byte) {
	// Each byte of binary output takes several in JSON, and then comes as base64 too.
	if !spool.All(data, func(chunk []byte) bool { return utf8.Valid(chunk) && !slices.Contains(chunk, 0) }) {
		limit /= 8
	}
	if data.Size() <= limit {
		return spool.Text(data)
	}
	head, tail := spool.Bytes(spool.Head(data, limit/2)), spool.Bytes(spool.Tail(data, limit/2))
	result.Truncated = true
	file := path.Join(savedDir, result.ID+"."+stream)
	if _, err := c.WriteFile(ctx, result.Workspace, file, data); err != nil {
		addHint(result, "The middle of %s was cut, and could not be saved: %v.", stream, err)
	} else {
		addHint(result, "The middle of %s was cut. All %d bytes are in %s for read_file; the cut starts at offset %d.", stream, data.Size(), file, len(head))
		c.dropOldOutput(ctx, result.Workspace)
	}
	return fmt.Sprintf("%s\n[... %d bytes cut ...]\n%s", head, data.Size()-int64(len(head)+len(tail)), tail), nil
}

// dropOldOutput bounds what a long-lived workspace gathers.
func (c call) dropOldOutput(ctx context.Context, workspace string) {
	saved, err := c.Glob(ctx, workspace, savedDir, savedPattern)
	if err != nil || len(saved.Files) <= maxSaved {
		return
	}
	slices.SortFunc(saved.Files, func(a, b client.FileInfo) int { return b.Modified.Compare(a.Modified) })
	for _, file := range saved.Files[maxSaved:] {
		_ = c.DeleteFile(ctx, workspace, file.Path, false)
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
		reader, err := c.ReadFile(ctx, result.Workspace, file.Path)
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
