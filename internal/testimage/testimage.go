// Package testimage builds the root file system that tests run as an OCI image.
// It is built from the host's Debian sources, so tests need no registry.
package testimage

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Variable names a ready-made tar to use in place of building one.
const Variable = "SKILLD_TEST_ROOTFS"

const packages = "python3,python3-pip,python3-venv,procps,git,sqlite3,curl,ca-certificates,nodejs,npm"

// unused come with Debian's npm, and are half of the files that each test's engine would unpack.
const unused = "@babel @types caniuse-lite core-js core-js-pure es-abstract eslint lodash lodash-es webpack"

// Rootfs returns the path of a root file system tar with python3, pip, bash,
// coreutils, procps, git, sqlite3, curl, node and npm, but no `python`. The
// first call on a machine builds it, which takes a minute or two. Where it
// cannot be built the test is skipped, or fails if it runs as root in CI.
func Rootfs(t testing.TB) string {
	t.Helper()
	if path := os.Getenv(Variable); path != "" {
		if _, err := os.Stat(path); err != nil {
			t.Fatalf("%s: %v", Variable, err)
		}
		return path
	}
	path, err := cached()
	if err != nil && os.Getenv("CI") == "true" && os.Geteuid() == 0 {
		t.Fatalf("no test image: %v", err)
	}
	if err != nil {
		t.Skipf("no test image (%s can name one): %v", Variable, err)
	}
	return path
}

// StoreDir returns a folder for an image store that outlives the test. The first
// import of [Rootfs] into a store takes many seconds, and later ones do not.
func StoreDir(t testing.TB) string {
	t.Helper()
	dir, err := cacheDir()
	if err != nil {
		return t.TempDir()
	}
	return filepath.Join(dir, "store")
}

func cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "skilld-test")
	return dir, os.MkdirAll(dir, 0o755)
}

var cached = sync.OnceValues(func() (string, error) {
	args, err := arguments()
	if err != nil {
		return "", err
	}
	dir, err := cacheDir()
	if err != nil {
		return "", err
	}
	// The tests of several packages run at once.
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "lock")).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	sum := sha256.Sum256([]byte(strings.Join(args, "\n")))
	path := filepath.Join(dir, fmt.Sprintf("rootfs-%x.tar", sum[:6]))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	return path, build(args, path)
})

// arguments returns mmdebstrap's, up to the target.
func arguments() ([]string, error) {
	release, err := os.ReadFile("/etc/os-release")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(release)) {
		if suite, ok := strings.CutPrefix(strings.TrimSpace(line), "VERSION_CODENAME="); ok {
			return []string{
				"--variant=essential", "--format=tar", "--include=" + packages, "--dpkgopt=force-unsafe-io",
				"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*",
				"--dpkgopt=path-exclude=/usr/share/locale/*", `--customize-hook=cd "$1"/usr/share/nodejs && rm -rf ` + unused,
				strings.Trim(suite, `"`),
			}, nil
		}
	}
	return nil, fmt.Errorf("/etc/os-release names no Debian or Ubuntu suite")
}

func build(args []string, path string) error {
	partial := path + ".partial"
	defer os.Remove(partial)
	args = append(args, partial)
	// The distribution's own sources only: others need keys that the new root lacks.
	for _, source := range []string{"sources.list", "sources.list.d/debian.sources", "sources.list.d/ubuntu.sources"} {
		if _, err := os.Stat("/etc/apt/" + source); err == nil {
			args = append(args, "/etc/apt/"+source)
		}
	}
	command := append([]string{"mmdebstrap"}, args...)
	if os.Geteuid() == 0 {
		// As root it mounts /proc and /dev in the new root. Keep those off the host.
		command = append([]string{"unshare", "--mount"}, command...)
	}
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("mmdebstrap: %w\n%s", err, output[max(0, len(output)-2000):])
	}
	return os.Rename(partial, path)
}
