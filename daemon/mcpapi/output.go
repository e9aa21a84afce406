package mcpapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"sync"
	"unicode/utf8"

	"skilld/client"
	"skilld/daemon/internal/spool"
	"skilld/internal/text"
)

// Cut output goes to /tmp: it stays with the workspace, no rule governs it, and
// it is neither among a run's outputs nor in the folder of --dir.
const (
	savedDir     = "/tmp"
	savedPattern = "run-*.{stdout,stderr}"
	maxSaved     = 20
)

// output is a run's stdout or stderr. As a writer it keeps the two ends of what
// the model has yet to see. It is safe for concurrent use.
type output struct {
	name  string
	limit int64 // of one answer

	mu     sync.Mutex
	unread *spool.Capture
	taken  bool // an answer has had part of it
	cut    bool // an answer has left something out
}

func newOutput(name string, limit int64) *output {
	return &output{name: name, limit: limit, unread: &spool.Capture{Limit: limit}}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.unread.Write(p)
}

// take returns what has come since the last take. Until the last, it leaves a character whose end is yet to come.
func (o *output) take(last bool) (shown string, exact []byte, cut bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	data, cut := o.unread.Bytes(), o.unread.Truncated()
	o.unread = &spool.Capture{Limit: o.limit}
	if whole := text.Whole(data); !last {
		_, _ = o.unread.Write(data[whole:])
		data = data[:whole]
	}
	shown, exact, cutAt := ends(section(data), o.limit)
	cut = cut || cutAt >= 0
	o.taken, o.cut = true, o.cut || cut
	return shown, exact, cut
}

// finish returns the rest of a stream that has ended. If any answer has left something
// out, it saves all, which is what the run's output limit has kept.
func (o *output) finish(ctx context.Context, api API, workspace string, result *client.Result, all *io.SectionReader) (shown string, exact []byte) {
	where := ""
	// A remote daemon keeps nothing of a run that was canceled by hanging up.
	if o.taken || all.Size() == 0 {
		shown, exact, _ = o.take(true)
	} else {
		var cutAt int
		shown, exact, cutAt = ends(all, o.limit)
		o.cut, where = cutAt >= 0, fmt.Sprintf("; the cut starts at offset %d", cutAt)
	}
	if result.Truncated = result.Truncated || o.cut; !o.cut || all.Size() == 0 {
		return shown, exact
	}
	file := path.Join(savedDir, result.ID+"."+o.name)
	if _, err := api.WriteFile(ctx, workspace, file, all); err != nil {
		addHint(result, "The middle of %s was cut, and could not be saved: %v.", o.name, err)
	} else {
		addHint(result, "The middle of %s was cut. All %d bytes are in %s for read_file%s.", o.name, all.Size(), file, where)
		dropOldOutput(ctx, api, workspace)
	}
	return shown, exact
}

// ends returns a stream, or its two ends if it is long. CutAt is -1 if it is whole.
func ends(data *io.SectionReader, limit int64) (shown string, exact []byte, cutAt int) {
	// Each byte of binary output takes several in JSON, and then comes as base64 too.
	if !spool.All(data, func(chunk []byte) bool { return utf8.Valid(chunk) && !slices.Contains(chunk, 0) }) {
		limit /= 8
	}
	if data.Size() <= limit {
		shown, exact = spool.Text(data)
		return shown, exact, -1
	}
	head, tail := spool.Bytes(spool.Head(data, limit/2)), spool.Bytes(spool.Tail(data, limit/2))
	return fmt.Sprintf("%s\n[... %d bytes cut ...]\n%s", head, data.Size()-int64(len(head)+len(tail)), tail), nil, len(head)
}

// kept returns a stream from the one place that has it.
func kept(captured *spool.Capture, text string, exact []byte) *io.SectionReader {
	if exact == nil {
		exact = []byte(text)
	}
	if len(exact) == 0 {
		return captured.Reader()
	}
	return section(exact)
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// dropOldOutput bounds what a long-lived workspace gathers.
func dropOldOutput(ctx context.Context, api API, workspace string) {
	saved, err := api.Glob(ctx, workspace, savedDir, savedPattern)
	if err != nil || len(saved.Files) <= maxSaved {
		return
	}
	slices.SortFunc(saved.Files, func(a, b client.FileInfo) int { return b.Modified.Compare(a.Modified) })
	for _, file := range saved.Files[maxSaved:] {
		_ = api.DeleteFile(ctx, workspace, file.Path, false)
	}
}
