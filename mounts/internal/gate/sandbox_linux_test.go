package gate

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"skilld/images"
	"skilld/mounts/internal/guard"
	"skilld/policy"
	"skilld/sandbox"
	"skilld/sandbox/native"
)

// The tests mount nothing themselves: each gate is served to a real sandbox.
var (
	backend   = sync.OnceValue(native.New)
	hostImage = sync.OnceValues(func() (*images.Image, error) { return images.Host(nil) })
)

// roleVariable tells this binary, run inside a sandbox, what to do there.
const roleVariable = "GATE_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "perform":
		performAll()
	case "workload":
		runWorkload()
	case "":
		m.Run()
		_ = backend().Close()
	default:
		m.Run()
	}
}

func lack(t testing.TB, what any) {
	t.Helper()
	if os.Getenv("CI") == "true" && os.Geteuid() == 0 {
		t.Fatal(what)
	}
	t.Skip(what)
}

func needFUSE(t testing.TB) {
	t.Helper()
	features, err := backend().Features(t.Context())
	if err != nil {
		lack(t, err)
	}
	if features.Views != nil {
		lack(t, features.Views)
	}
}

func needPrograms(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath("/usr/bin/" + name); err != nil {
			lack(t, err)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// compile reads rules written as "deny rw /a /b".
func compile(t testing.TB, lines ...string) *policy.Rules {
	ops := map[string][]policy.Operation{"r": {policy.Read}, "w": {policy.Write}, "rw": {policy.Read, policy.Write}}
	var list []policy.Rule
	for _, line := range lines {
		f := strings.Fields(line)
		list = append(list, policy.Rule{Mode: policy.Mode(f[0]), Operations: ops[f[1]], Paths: f[2:]})
	}
	rules, err := policy.Compile(list)
	must(t, err)
	return rules
}

// newGate returns a gate at /w for a new folder.
func newGate(t testing.TB, rules ...string) *Gate {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return &Gate{Source: dir, Target: "/w", Budget: NewBudget(""), Guard: &guard.Guard{Rules: compile(t, rules...), Denials: &guard.Recorder{}}}
}

// withAndWithoutPassthrough runs a test with passthrough, where the host has it, and without.
func withAndWithoutPassthrough(t *testing.T, test func(*testing.T, *Gate), rules ...string) {
	for name, off := range map[string]bool{"default": false, "no passthrough": true} {
		t.Run(name, func(t *testing.T) {
			g := newGate(t, rules...)
			g.noPassthrough = off
			test(t, g)
		})
	}
}

func (g *Gate) mount() sandbox.Mount {
	return sandbox.Mount{Source: g.Source, Target: g.Target, Writable: true, View: g}
}

// job is one command in a sandbox that has this binary at /test.
type job struct {
	mount  sandbox.Mount
	more   []sandbox.Mount
	args   []string
	role   string
	stdin  io.Reader
	stdout io.Writer
}

// start prepares the sandbox. The function that it returns runs the job.
func (j job) start(t testing.TB) func() (string, sandbox.Result, error) {
	t.Helper()
	needFUSE(t)
	image, err := hostImage()
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	scratch, err := os.MkdirTemp("", "gate")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(scratch) })
	sb, err := backend().Prepare(t.Context(), sandbox.Spec{Image: image.Root, Mounts: append([]sandbox.Mount{
		j.mount, {Source: self, Target: "/test"}, {Source: scratch, Target: "/tmp", Writable: true},
	}, j.more...)})
	must(t, err)
	return func() (string, sandbox.Result, error) {
		defer sb.Close()
		var stdout, stderr bytes.Buffer
		if j.stdout == nil {
			j.stdout = &stdout
		}
		result, err := sb.Run(t.Context(), sandbox.Process{
			Commands: [][]string{j.args},
			Env:      []string{"PATH=/usr/bin:/bin", "HOME=/tmp", roleVariable + "=" + j.role},
			Dir:      "/", Stdin: j.stdin, Stdout: j.stdout, Stderr: &stderr,
			Limits: sandbox.Limits{Timeout: 2 * time.Minute, Memory: 2 << 30, CPUs: 2, PIDs: 256, Disk: 2 << 30},
		})
		return stdout.String() + stderr.String(), result, err
	}
}

func (j job) run(t testing.TB) string {
	t.Helper()
	out, result, err := j.start(t)()
	if err != nil || result.Status != sandbox.OK {
		t.Fatalf("%s (%d), %v:\n%s", result.Status, result.ExitCode, err, out)
	}
	return out
}

// prelude gives scripts `fails TEXT COMMAND...` and `is TEXT COMMAND...`.
const prelude = `set -eu -o pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
fails() { local out; if out=$("${@:2}" 2>&1) || [[ $out != *"$1"* ]]; then echo "${*:2}: got '$out'; want '$1'" >&2; exit 1; fi; }
is() { local out; out=$("${@:2}"); if [[ $out != "$1" ]]; then echo "${*:2}: got '$out'; want '$1'" >&2; exit 1; fi; }
denied() { fails 'Permission denied' "$@"; }
put() { echo "$2" > "$1"; }
cd /w 2>/dev/null || true
`

func (g *Gate) script(text string) job {
	return job{mount: g.mount(), args: []string{"bash", "-c", prelude + text}}
}

// fill makes files, given as path and content, in the gate's source.
func (g *Gate) fill(t testing.TB, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		p := filepath.Join(g.Source, pairs[i])
		must(t, os.MkdirAll(filepath.Dir(p), 0o755))
		must(t, os.WriteFile(p, []byte(pairs[i+1]), 0o644))
	}
}

// expect checks files on the host, given as path and content, or "" for none.
func (g *Gate) expect(t testing.TB, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		got, err := os.ReadFile(filepath.Join(g.Source, pairs[i]))
		if string(got) != pairs[i+1] || (pairs[i+1] == "") != os.IsNotExist(err) {
			t.Errorf("on the host, %s holds %q (%v); want %q", pairs[i], got, err, pairs[i+1])
		}
	}
}

// dialogue is a script that runs while the test goes on.
type dialogue struct {
	t       *testing.T
	in, out *os.File
	done    chan string
}

// converse starts a script in which `pause` waits for the test.
func (g *Gate) converse(t *testing.T, text string) *dialogue { return converse(t, g.mount(), text) }

func converse(t *testing.T, mount sandbox.Mount, text string) *dialogue {
	stdin, in, err := os.Pipe()
	must(t, err)
	out, stdout, err := os.Pipe()
	must(t, err)
	j := job{mount: mount, args: []string{"bash", "-c", prelude + "pause() { echo; read -r; }\n" + text}, stdin: stdin, stdout: stdout}
	run := j.start(t)
	d := &dialogue{t, in, out, make(chan string, 1)}
	go func() {
		defer close(d.done)
		defer stdin.Close()
		defer stdout.Close()
		if text, result, err := run(); err != nil || result.Status != sandbox.OK {
			d.done <- string(result.Status) + ": " + text
		}
	}()
	t.Cleanup(func() {
		<-d.done
		_, _ = in.Close(), out.Close()
	})
	return d
}

func (d *dialogue) awaitPause() {
	d.t.Helper()
	if _, err := d.out.Read(make([]byte, 1)); err != nil {
		d.t.Fatalf("the script ended early: %s", <-d.done)
	}
}

func (d *dialogue) resume() { _, _ = d.in.WriteString("\n") }

func (d *dialogue) finish() {
	d.t.Helper()
	d.resume()
	if failure := <-d.done; failure != "" {
		d.t.Fatal(failure)
	}
}
