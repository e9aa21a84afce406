package testdaemon

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
)

const releaseCommit = "6bcce41e132c82eb1aa31644a273e20f2e48fc2c"

// Release returns the released source and its binary, from the checkout's history.
func Release(t testing.TB) (source, binary string) {
	t.Helper()
	if err := command("git", "cat-file", "-e", releaseCommit+"^{commit}"); err != nil {
		const reason = "the release is not in this checkout's history; try `git fetch --unshallow`: %v"
		if os.Getenv("CI") == "true" {
			t.Fatalf(reason, err)
		}
		t.Skipf(reason, err)
	}
	dir, err := buildRelease()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "source"), filepath.Join(dir, "skilld")
}

// buildRelease returns its folder. It keeps the release in the user's cache, which all checkouts share.
var buildRelease = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "skilld-test", "release-"+releaseCommit[:12])
	source, binary := filepath.Join(dir, "source"), filepath.Join(dir, "skilld")
	if err := os.MkdirAll(source, 0o755); err != nil {
		return dir, err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "lock")).Lock()
	if err != nil {
		return dir, err
	}
	defer unlock()
	if _, err := os.Stat(binary); err == nil {
		return dir, nil
	}
	archive, partial := filepath.Join(dir, "source.tar"), binary+".partial"
	defer os.Remove(archive)
	for _, words := range [][]string{
		{"git", "archive", "-o", archive, releaseCommit},
		{"tar", "-xf", archive, "-C", source},
		{"go", "build", "-C", source, "-buildvcs=false", "-o", partial, "./cmd/skilld"},
	} {
		if err := command(words...); err != nil {
			return dir, err
		}
	}
	return dir, os.Rename(partial, binary)
})

func command(words ...string) error {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", words, err, out)
	}
	return nil
}
