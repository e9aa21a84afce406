package regular

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func TestRead(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("full", make([]byte, 1024), 0o600), os.WriteFile("over", make([]byte, 1025), 0o600), syscall.Mkfifo("fifo", 0o600)); err != nil {
		t.Fatal(err)
	}
	if data, err := Read(os.OpenFile, "full", 1024); len(data) != 1024 || err != nil {
		t.Errorf("a file at the limit: got %d bytes, %v", len(data), err)
	}
	for name, want := range map[string]string{
		"over": "it is larger than the limit of 1 KiB", "fifo": "it is not a regular file", ".": "it is not a regular file",
		"absent": "no such file or directory",
	} {
		if _, err := Read(os.OpenFile, name, 1024); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}
