package testengine

import (
	"testing"

	"skilld/images"
	"skilld/internal/testimage"
)

// Image returns [testimage.Rootfs] as a stored image, held for the length of the test.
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
