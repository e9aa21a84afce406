package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"

	"skilld/internal/testdaemon"
)

const releaseCommit = "6bcce41e132c82eb1aa31644a273e20f2e48fc2c"

// version is one side of a comparison.
type version struct{ source, binary string }

// versions returns the release and today's skilld.
func versions(t *testing.T) (release, today version) {
	t.Helper()
	if err := command(testdaemon.Root(), "git", "cat-file", "-e", releaseCommit+"^{commit}"); err != nil {
		const reason = "the release is not in this checkout's history; try `git fetch --unshallow`: %v"
		if os.Getenv("CI") == "true" {
			t.Fatalf(reason, err)
		}
		t.Skipf(reason, err)
	}
	release, err := buildRelease()
	if err != nil {
		t.Fatal(err)
	}
	return release, version{source: testdaemon.Root(), binary: testdaemon.Binary(t)}
}

// buildRelease keeps the release in the user's cache, which all checkouts share.
var buildRelease = sync.OnceValues(func() (version, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return version{}, err
	}
	dir := filepath.Join(cache, "skilld-test", "release-"+releaseCommit[:12])
	release := version{source: filepath.Join(dir, "source"), binary: filepath.Join(dir, "skilld")}
	if err := os.MkdirAll(release.source, 0o755); err != nil {
		return release, err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "lock")).Lock()
	if err != nil {
		return release, err
	}
	defer unlock()
	if _, err := os.Stat(release.binary); err == nil {
		return release, nil
	}
	archive, partial := filepath.Join(dir, "source.tar"), release.binary+".partial"
	defer os.Remove(archive)
	for _, words := range [][]string{
		{"git", "archive", "-o", archive, releaseCommit},
		{"tar", "-xf", archive, "-C", release.source},
		{"go", "build", "-C", release.source, "-buildvcs=false", "-o", partial, "./cmd/skilld"},
	} {
		if err := command(testdaemon.Root(), words...); err != nil {
			return release, err
		}
	}
	return release, os.Rename(partial, release.binary)
})

func command(dir string, words ...string) error {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", words, err, out)
	}
	return nil
}

// daemon lays out a folder whose commands run this version.
func (v version) daemon(t *testing.T, files map[string]string) *testdaemon.Daemon {
	d := testdaemon.New(t, files)
	d.Binary = v.binary
	return d
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// A shallow clone must not turn the checks off where nobody reads a skip.
func TestWithoutHistory(t *testing.T) {
	t.Parallel()
	empty := t.TempDir()
	if err := command(empty, "git", "init", "--bare", "."); err != nil {
		t.Fatal(err)
	}
	for ci, want := range map[string]string{"true": "--- FAIL: TestGoAPI", "": "--- SKIP: TestGoAPI"} {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^TestGoAPI$")
		cmd.Env = append(os.Environ(), "CI="+ci, "GIT_DIR="+empty)
		out, _ := cmd.CombinedOutput()
		contains(t, string(out), want)
		contains(t, string(out), "git fetch --unshallow")
	}
}
