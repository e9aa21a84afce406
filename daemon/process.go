package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"skilld/client"
	"skilld/mounts"
	"skilld/policy"
	"skilld/sandbox"
)

// start runs the process, and puts the result together.
func (r *run) start(ctx context.Context, streams client.Streams) (*client.Result, error) {
	stdout, stderr := &capture{limit: int(r.limits.Output)}, &capture{limit: int(r.limits.Output)}
	clues := &capture{limit: hintWindow}
	before := r.plan.Snapshot()
	outcome, err := r.runProcess(ctx, client.Streams{
		Stdin:  stdin(r.request, streams.Stdin),
		Stdout: cmp.Or[io.Writer](streams.Stdout, stdout),
		Stderr: io.MultiWriter(clues, cmp.Or[io.Writer](streams.Stderr, stderr)),
	})
	if missing, ok := errors.AsType[*sandbox.MissingProgramError](err); ok {
		outcome = sandbox.Result{Status: sandbox.Failed, ExitCode: 127, Usage: sandbox.Usage{EnforcedBy: r.features.EnforcedBy}}
		r.hints = append(r.hints, missingProgramHint(missing, r.image.Name))
	} else if err != nil {
		return nil, err
	}

	if r.nearQuota && outcome.Status == sandbox.DiskLimit {
		r.hints = append(r.hints, "That was all the room within the workspace's quota (workspaces.quota); delete files from it.")
	}

	result := &client.Result{
		ID: r.record.RunID, Status: string(outcome.Status), ExitCode: outcome.ExitCode, Backend: r.backend,
		Workspace: r.workspace.Name, Truncated: stdout.truncated() || stderr.truncated(),
		Usage: client.Usage{
			WallMS: outcome.Usage.Wall.Milliseconds(), CPUMS: outcome.Usage.CPU.Milliseconds(),
			PeakMemoryBytes: outcome.Usage.PeakMemory, EnforcedBy: outcome.Usage.EnforcedBy,
		},
	}
	result.Stdout, result.StdoutBase64 = stdout.result()
	result.Stderr, result.StderrBase64 = stderr.result()
	result.Files, result.Denials = r.outputs(before), r.denials()
	result.Hint = r.secrets.String(strings.Join(slices.Concat(
		limitHints(outcome, r.limits, clues.bytes(), result.Truncated), r.hints, r.causeHints(clues.bytes(), outcome.Status == sandbox.OK),
	), " "))
	return result, nil
}

// runProcess runs the script between its proxy and the redaction of its output.
func (r *run) runProcess(ctx context.Context, streams client.Streams) (sandbox.Result, error) {
	stdout, stderr := r.secrets.Writer(streams.Stdout), r.secrets.Writer(streams.Stderr)
	process := sandbox.Process{
		Commands: r.commands, Env: r.env.List(r.request.Env, r.secrets.Env), Dir: mounts.WorkspaceDir,
		Stdin: streams.Stdin, Stdout: stdout, Stderr: stderr, Limits: sandboxLimits(r.limits),
	}
	finish := r.serve(r.network, &process, r.secrets.RedactRecord(r.record), r.secrets.Set)
	outcome, err := r.box.Run(ctx, process)
	r.traffic = finish()
	// As during the run, a reader that has gone is no error of the run's.
	_, _ = stdout.Flush(), stderr.Flush()
	return outcome, err
}

func sandboxLimits(l policy.Limits) sandbox.Limits {
	return sandbox.Limits{Timeout: l.Timeout, Memory: l.Memory, CPUs: l.CPUs, PIDs: l.PIDs, Disk: l.Disk}
}

func stdin(request client.Request, stream io.Reader) io.Reader {
	given := append([]byte(request.Stdin), request.StdinBase64...)
	switch {
	case len(given) == 0:
		return stream
	case stream == nil:
		return bytes.NewReader(given)
	}
	return io.MultiReader(bytes.NewReader(given), stream)
}

func (r *run) denials() []client.Denial {
	list := []client.Denial{}
	denials, more := r.plan.Denials()
	for _, d := range denials {
		list = append(list, client.Denial{Operation: string(d.Operation), Path: r.secrets.String(d.Path), Rule: d.Rule})
	}
	for _, d := range r.traffic.Denials {
		list = append(list, client.Denial{Operation: connectOperation, Path: d.Target, Rule: d.Cause})
	}
	if more || r.traffic.MoreDenials {
		r.hints = append(r.hints, "More operations were denied than are listed.")
	}
	return list
}

func (r *run) outputs(before *mounts.Snapshot) []client.File {
	list := []client.File{}
	files, more := before.Changed()
	for _, f := range files {
		list = append(list, client.File{Path: r.secrets.String(f.Path), Size: f.Size})
	}
	if more {
		r.hints = append(r.hints, "There are more files in "+mounts.OutputsDir+" than are listed.")
	}
	return list
}
