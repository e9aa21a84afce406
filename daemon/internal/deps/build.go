package deps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/internal/refusal"
	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/mounts"
	"skilld/sandbox"
)

// build is the making of one set, in one or more steps. Their sandboxes hold the
// manifest and nothing of the skill, so that skills can share the result.
type build struct {
	installation
	runner  *run.Runner
	scratch string
	folders mounts.Workspace // all steps have the same
	index   *url.URL
	network *grants.Network
	log     io.Writer
	record  *audit.Record
}

// step is one run of an installer.
type step struct {
	command []string
	// env points it to its index. Unlike arguments, that keeps a password out of the process list.
	env     grants.Env
	mounts  []mounts.Mount
	offline bool
	quiet   bool      // its output is not logged
	stdout  io.Writer // in place of the log
}

// stepError is a step that ran and failed.
type stepError struct {
	cause  string
	output string
	// absent says that the step's program is not there, or cannot be loaded.
	absent bool
	// exited says that it ended by itself, and that the network was not at fault.
	exited bool
}

func (e *stepError) Error() string { return strings.TrimSpace(e.cause + "\n" + e.output) }

const outputTail = 4 << 10

func (b *build) run(ctx context.Context, s step) error {
	cfg := b.caller.Snapshot.Config
	spec := &resolve.Spec{
		Internal: true, Caller: b.caller, Record: *b.record, Commands: [][]string{s.command}, Limits: cfg.Dependencies.Limits,
		Env: s.env, Secrets: grants.Secrets{Set: secretsOf(b.index)},
		Layout: mounts.Layout{SkillsPath: cfg.SkillsPath, Workspace: b.folders, Mounts: s.mounts},
	}
	if !s.offline {
		spec.Network = b.network
	}
	tail := run.NewCapture(outputTail)
	both := &lockedWriter{Writer: io.MultiWriter(tail, b.log)}
	if s.quiet {
		both.Writer = tail
	}
	end, err := b.runner.RunInternal(ctx, spec, b.base, b.under(), client.Streams{Stdout: cmp.Or[io.Writer](s.stdout, both), Stderr: both})
	b.record.Connections, b.record.Denials = append(b.record.Connections, end.Connections...), append(b.record.Denials, end.Denials...)
	outcome, traffic := end.Report.Outcome, end.Report.Traffic
	if err = cmp.Or(ctx.Err(), err); err != nil || outcome.Status == sandbox.OK {
		return err
	}
	return &stepError{
		cause: causeOf(outcome, traffic), output: printable(tail.Bytes()), absent: end.Report.Missing != nil,
		exited: outcome.Status == sandbox.Failed && len(traffic.Denials)+len(traffic.Failures) == 0,
	}
}

func printable(output []byte) string {
	return text.Printable(strings.TrimSpace(string(output)), "\n\t")
}

func causeOf(result sandbox.Result, report proxy.Report) string {
	switch {
	case result.Status != sandbox.Failed:
		return fmt.Sprintf("the installer ended with %s; the operator's key is dependencies.limits", result.Status)
	case len(report.Denials) > 0:
		return fmt.Sprintf("the installer was refused %q (%s); the operator can add to dependencies.allow",
			report.Denials[0].Target, strings.Replace(report.Denials[0].Cause, proxy.NotGranted, "not the index", 1))
	case len(report.Failures) > 0:
		return fmt.Sprintf("the installer could not reach %q: %s", report.Failures[0].Target, report.Failures[0].Cause)
	}
	return fmt.Sprintf("the installer exited with %d", result.ExitCode)
}

// makeFolders makes the steps' folders, and puts the manifest in the working one.
func (b *build) makeFolders(result string) (err error) {
	w := &b.folders
	for name, into := range map[string]*string{"workspace": &w.Work, "uploads": &w.Uploads, "outputs": &w.Outputs, "tmp": &w.Tmp, "home": &w.Home} {
		*into = filepath.Join(b.scratch, name)
		err = errors.Join(err, os.Mkdir(*into, 0o700))
	}
	for name, content := range b.manifest.Files {
		err = errors.Join(err, b.write(name, content))
	}
	// An installer that finds nothing to do for this platform makes no folder.
	if err = errors.Join(err, os.Mkdir(filepath.Join(b.scratch, result), 0o700)); err != nil {
		return refusal.HostError{Err: err}
	}
	return nil
}

// maxRecord bounds what is read back from an installer.
const maxRecord = 32 << 20

// inScratch gives use the build's files, and follows no symlink that a package has
// pointed out of them.
func (b *build) inScratch(use func(*os.Root) error) error {
	root, err := os.OpenRoot(b.scratch)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

// read and write take a path from the working folder.
func (b *build) read(name string) (content []byte, err error) {
	err = b.inScratch(func(root *os.Root) error {
		content, err = regular.Read(root.OpenFile, filepath.Join("workspace", name), maxRecord)
		return err
	})
	return content, err
}

func (b *build) write(name string, content []byte) error {
	name = filepath.Join("workspace", name)
	return b.inScratch(func(root *os.Root) error {
		// What a package has left there may be a FIFO.
		if err := root.RemoveAll(name); err != nil {
			return err
		}
		return root.WriteFile(name, content, 0o600)
	})
}

// boundedWriter drops what comes after its room is used up.
type boundedWriter struct {
	io.Writer
	room int
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p[:min(len(p), w.room)])
	w.room -= n
	return len(p), err
}

// lockedWriter lets two streams share a writer.
type lockedWriter struct {
	io.Writer
	mu sync.Mutex
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Writer.Write(p)
}
