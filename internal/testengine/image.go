package testengine

import (
	"os"
	"path/filepath"
	"testing"

	"skilld/images"
	"skilld/internal/testdaemon"
	"skilld/internal/testimage"
)

// Image returns [testimage.Rootfs] as a stored image, leased for the length of the test.
func Image(t testing.TB) *images.Image {
	t.Helper()
	store := images.NewStore(testimage.StoreDir(t))
	if _, err := store.Import(t.Context(), testimage.Rootfs(t), "test", nil); err != nil {
		t.Fatal(err)
	}
	image, err := store.Get("test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { image.Close() })
	return image
}

// Serve lets a daemon that has not started use the engine and [Image], whose name it returns.
func (e *Engine) Serve(t testing.TB, d *testdaemon.Daemon) string {
	name := Image(t).Name
	d.Write("state/.keep", "")
	if err := os.Symlink(testimage.StoreDir(t), filepath.Join(d.Dir, "state/images")); err != nil {
		t.Fatal(err)
	}
	d.Env = append(d.Env, e.Env...)
	return name
}
