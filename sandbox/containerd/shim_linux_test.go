package containerd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"skilld/sandbox"
	"skilld/sandbox/internal/engine"
)

// cutOff leaves a call, as a dying skilld would, while the runtime is at a step.
func cutOff(t *testing.T, image sandbox.Image, step string) {
	dir, name := t.TempDir(), fmt.Sprintf("cut-off-%d-%s", os.Getpid(), step)
	d := &driver{runtime: dir + "/runtime"}
	script := fmt.Sprintf("#!/bin/sh\ncase \"$*\" in *' %s '*) mkdir %s/reached 2>/dev/null && sleep 0.3;; esac\nexec runc \"$@\"\n", step, dir)
	if err := os.WriteFile(d.runtime, []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := d.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	// A first sandbox loads the image.
	backend := subject.Open(t.TempDir())
	defer backend.Close()
	sb, err := backend.Prepare(t.Context(), sandbox.Spec{Image: image})
	if err != nil {
		t.Fatal(err)
	}
	sb.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for _, err := os.Stat(dir + "/reached"); err != nil && ctx.Err() == nil; _, err = os.Stat(dir + "/reached") {
			time.Sleep(time.Millisecond)
		}
	}()
	streams, err := d.Start(ctx, engine.Container{
		Name: name, Image: image.Ref, Args: []string{"/bin/cat"}, UID: 1000, GID: 1000, Dir: t.TempDir(), Stderr: io.Discard,
		Resources: engine.Resources{Memory: 64 << 20, PIDs: 32, CPUQuota: 100_000, CPUPeriod: 100_000},
	})
	if err == nil {
		streams.Close()
		err = d.Remove(ctx, name)
	}
	if ctx.Err() == nil || err == nil {
		t.Fatalf("the call was not cut off: %v", err)
	}
	if err := d.Remove(t.Context(), name); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(10 * time.Second); hasProcess(name); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("its shim is left")
		}
	}
}

func hasProcess(argument string) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if args, _ := os.ReadFile(file); bytes.Contains(args, []byte("\x00"+argument+"\x00")) {
			return true
		}
	}
	return false
}
