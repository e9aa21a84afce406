package job

import (
	"context"
	"iter"
	"path/filepath"
	"time"

	"skilld/client"
	"skilld/internal/refusal"
)

// pollEvery is how often a reader looks at the job of another process.
const pollEvery = 200 * time.Millisecond

// watch returns what waits for a job's end or, with output, also for more of that.
// It is called before the files are read, so that no change falls in between.
func (s *Store) watch(dir string, output bool) (wait func(context.Context)) {
	var changed <-chan struct{}
	if j := s.own(dir); j != nil {
		changed = j.output.changes(output)
	}
	return func(ctx context.Context) {
		var poll <-chan time.Time
		if changed == nil {
			poll = time.After(pollEvery)
		}
		select {
		case <-changed:
		case <-poll:
		case <-ctx.Done():
		}
	}
}

// Get returns a run without its output, once it is done or the wait is over.
func (s *Store) Get(ctx context.Context, profile, id string, wait time.Duration) (*client.Run, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		await := s.watch(s.folder(profile, id), false)
		r, err := s.find(profile, id)
		if err != nil {
			return nil, err
		}
		if r.State == client.StateDone || waiting.Err() != nil {
			return &r.Run, ctx.Err()
		}
		await(waiting)
	}
}

// Output yields a run's output from an offset on, and then its result if it is done.
func (s *Store) Output(ctx context.Context, profile, id string, options client.OutputOptions) iter.Seq2[client.Event, error] {
	return func(yield func(client.Event, error) bool) {
		dir := s.folder(profile, id)
		reader := outputReader{name: filepath.Join(dir, outputFile), from: options.Offset}
		defer reader.close()
		for ctx.Err() == nil {
			await := s.watch(dir, true)
			r, err := s.find(profile, id)
			for more := true; more && err == nil; {
				var e client.Event
				if e, more, err = reader.next(r.State == client.StateDone); more && !yield(e, nil) {
					return
				}
			}
			if err == nil && reader.offset < options.Offset {
				err = refusal.Invalid.Errorf("invalid_offset", "the offset %d is past the run's %d bytes of output", options.Offset, reader.offset)
			}
			switch {
			case err != nil:
				yield(client.Event{}, err)
			case r.State == client.StateDone:
				yield(client.Event{Result: r.Result, Error: r.Error, Offset: reader.offset}, nil)
			case !options.NoFollow:
				await(ctx)
				continue
			}
			return
		}
		yield(client.Event{}, ctx.Err())
	}
}
