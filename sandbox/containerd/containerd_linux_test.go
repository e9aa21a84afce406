package containerd

import (
	"testing"

	"skilld/internal/testengine"
	"skilld/sandbox/sandboxtest"
)

func TestOnAnEngine(t *testing.T) {
	testengine.Containerd(t).Setenv(t)
	image := testengine.Image(t)
	backend := New(Options{StateDir: t.TempDir()})
	defer backend.Close()
	sandboxtest.Run(t, sandboxtest.Target{Backend: backend, Image: image.Root, Env: image.Env})
}
