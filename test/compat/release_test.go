package compat

import (
	"os"
	"os/exec"
	"testing"

	"skilld/internal/testdaemon"
)

// version is one side of a comparison.
type version struct{ source, binary string }

// versions returns the release and today's skilld.
func versions(t *testing.T) (release, today version) {
	t.Helper()
	release.source, release.binary = testdaemon.Release(t)
	return release, version{source: testdaemon.Root(), binary: testdaemon.Binary(t)}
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
	if err := exec.Command("git", "init", "--bare", empty).Run(); err != nil {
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
