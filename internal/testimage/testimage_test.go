package testimage

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"testing"
)

func TestRootfsHasItsPrograms(t *testing.T) {
	file, err := os.Open(Rootfs(t))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	has := map[string]bool{}
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			t.Fatal(err)
		}
		if dir, name := path.Split(header.Name); path.Base(dir) == "bin" {
			has[name] = true
		}
	}
	for _, name := range []string{"python3", "pip", "bash", "cat", "ps", "git", "sqlite3", "curl", "node", "npm"} {
		if !has[name] {
			t.Errorf("no %s", name)
		}
	}
}
