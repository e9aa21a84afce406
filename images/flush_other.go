//go:build !linux

package images

// flush has nothing to do: only Linux unpacks images, and the rest is synced.
func flush(string) error { return nil }
