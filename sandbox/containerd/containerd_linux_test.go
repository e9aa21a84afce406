package containerd

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"skilld/internal/testengine"
	"skilld/sandbox"
	"skilld/sandbox/internal/engine"
	"skilld/sandbox/internal/engine/enginetest"
	"skilld/sandbox/sandboxtest"
)

var subject = enginetest.Subject{
	Open: func(stateDir string) sandbox.Backend {
		return New(Options{StateDir: stateDir, Runtime: enginetest.Runtime()})
	},
	Start:   testengine.Containerd,
	Inspect: []string{"containers", "info"},
}

func TestMain(m *testing.M) {
	sandboxtest.Main(subject.Open)
	m.Run()
}

func TestOnAnEngine(t *testing.T) {
	enginetest.Run(t, subject, func(t *testing.T, b *enginetest.Bench) {
		t.Run("an unknown runtime", func(t *testing.T) {
			for _, runtime := range []string{"absent", "io.containerd.absent.v2"} {
				backend := New(Options{StateDir: t.TempDir(), Runtime: runtime})
				_, err := backend.Prepare(t.Context(), sandbox.Spec{Image: b.Image})
				enginetest.WantRefusal(t, err, "backend_unavailable", "absent")
				backend.Close()
			}
		})
		t.Run("a start that is cut off leaves no process", func(t *testing.T) {
			d, label := &driver{}, "cut-off-"+strconv.Itoa(os.Getpid())
			if err := d.Ping(t.Context()); err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			shims := func() (found []string) {
				files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
				for _, file := range files {
					if args, _ := os.ReadFile(file); bytes.Contains(args, []byte("-id\x00"+label)) && !bytes.HasSuffix(args, []byte("start\x00")) {
						found = append(found, file)
					}
				}
				return found
			}
			// With a shim there, the runtime is at work: that is when to go.
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go func() {
				for len(shims()) == 0 && ctx.Err() == nil {
					time.Sleep(time.Millisecond)
				}
				time.Sleep(10 * time.Millisecond)
				cancel()
			}()
			streams, err := d.Start(ctx, engine.Container{
				Name: label, Image: b.Image.Ref, Args: []string{"/bin/cat"}, UID: 1000, GID: 1000, Dir: t.TempDir(), Stderr: io.Discard,
				Resources: engine.Resources{Memory: 64 << 20, PIDs: 32, CPUQuota: 100_000, CPUPeriod: 100_000},
			})
			if err == nil {
				streams.Close()
			}
			// As a daemon's restart would, this lets the engine notice.
			time.Sleep(500 * time.Millisecond)
			if err := d.Remove(t.Context(), label); err != nil {
				t.Fatal(err)
			}
			for deadline := time.Now().Add(10 * time.Second); len(shims()) > 0; time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("%v is left", shims())
				}
			}
		})
		t.Run("an unknown snapshotter", func(t *testing.T) {
			t.Setenv("CONTAINERD_SNAPSHOTTER", "absent")
			backend := subject.Open(t.TempDir())
			defer backend.Close()
			_, err := backend.Features(t.Context())
			enginetest.WantRefusal(t, err, "backend_unavailable", "CONTAINERD_SNAPSHOTTER")
		})
	})
}

func TestWithoutAnEngine(t *testing.T) { enginetest.Absent(t, subject, "CONTAINERD_ADDRESS", "") }

func BenchmarkSandbox(b *testing.B) {
	enginetest.Benchmark(b, subject, func(image string) []string {
		return []string{"run", "--rm", "--null-io", "--read-only", "--cgroup=skilld-benchmark", "--memory-limit=1073741824", "--cpus=1", image, "benchmark", "/bin/bash", "-c", "true"}
	})
}
