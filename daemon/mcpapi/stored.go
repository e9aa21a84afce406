package mcpapi

import (
	"context"
	"io"
	"iter"
	"math"
	"time"

	"skilld/client"
	"skilld/daemon/internal/workspace"
)

// A daemon turns a run that outlasts its call into a submitted one, whose id is then the job's
// handle. The run goes on when the connection ends, and any other of the profile can follow it.

// storeWait is how much longer a call waits for that id. A run has none while it is
// in the queue, or from an older daemon.
const storeWait = 2 * time.Second

// runStore is an [API] that has submitted runs.
type runStore interface {
	Run(ctx context.Context, id string, options client.RunOptions) (*client.Run, error)
	Output(ctx context.Context, id string, options client.OutputOptions) iter.Seq2[client.Event, error]
	Cancel(ctx context.Context, id string) (*client.Run, error)
}

// noteStored is a [client.Keep]'s Notify.
func (j *job) noteStored(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.id = id; j.stopped {
		go j.stop() //nolint:errcheck // the call that wanted it has gone
	}
	j.owner.outliving.Add(1)
	j.leave()
	close(j.stored)
}

func (j *job) storedID() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.id
}

func (j *job) awaitStored(ctx context.Context) {
	if j.stored != nil {
		select {
		case <-j.stored:
		case <-j.done:
		case <-ctx.Done():
		case <-time.After(storeWait):
		}
	}
}

// stop ends the run. For a stored one, hanging up would not.
func (j *job) stop() error {
	j.mu.Lock()
	j.stopped = true
	id := j.id
	j.mu.Unlock()
	if id == "" {
		j.cancel()
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxWait)
	defer cancel()
	_, err := j.store.Cancel(ctx, id)
	return err
}

// findJob returns a job of the connection's, or else a new one that follows the profile's submitted run.
func (c *connection) findJob(ctx context.Context, call call, handle string) (*job, error) {
	j, err := c.handles.find(c, handle)
	store, ok := call.API.(runStore)
	if !ok || !workspace.IsRunID(handle) || err == nil && (!j.isDone() || j.err == nil) {
		return j, err
	}
	// After a failure, such as the daemon's restart, the stored run knows better.
	c.handles.drop(j)
	if _, err := store.Run(ctx, handle, client.RunOptions{NoOutput: true}); err != nil {
		return nil, err
	}
	j = c.newJob(call)
	j.id, j.handle = handle, handle
	stdout, stderr := call.exchange.Capture(), call.exchange.Capture()
	stdout.Limit, stdout.Tee, stderr.Limit, stderr.Tee = math.MaxInt64, j.stdout, math.MaxInt64, j.stderr
	err = j.start(call, func() {
		result, err := j.follow(client.Streams{Stdout: stdout, Stderr: stderr})
		j.result, j.err = j.finish(call, stdout, stderr, result, err)
	})
	if err == nil {
		c.keep(j)
	}
	return j, err
}

// follow passes on all of a submitted run's output, and returns its result.
func (j *job) follow(streams client.Streams) (*client.Result, error) {
	for e, err := range j.store.Output(j.ctx, j.handle, client.OutputOptions{}) {
		switch {
		case err != nil:
			return nil, err
		case e.Error != nil:
			return nil, e.Error
		case e.Result == nil:
			_ = streams.Pass(e)
			continue
		case e.Result.Workspace != j.owner.workspace:
			addHint(e.Result, "Its files are in the workspace %q, which is not this connection's; the user can get them with `skilld workspaces get`.", e.Result.Workspace)
		}
		return e.Result, nil
	}
	return nil, io.ErrUnexpectedEOF
}
