//go:build !linux

package audit

func overwriteInPlace(string) {}
