package supervise

import (
	"errors"
	"os"
	"testing"

	"skilld/sandbox/internal/contract"
)

func TestDiskCountsAMountWhoseSourceWasMovedAside(t *testing.T) {
	parent := t.TempDir()
	source, mounted := parent+"/outputs", parent+"/moved"
	if err := errors.Join(os.Mkdir(mounted, 0o700), os.Mkdir(source, 0o700)); err != nil {
		t.Fatal(err)
	}
	disk, err := NewDisk(t.Context(), []contract.Mount{{Source: source, Writable: true, Replaceable: true}}, 64<<10)
	if err != nil {
		t.Fatal(err)
	}
	defer disk.Close()
	if err := os.WriteFile(mounted+"/f", make([]byte, 128<<10), 0o600); err != nil {
		t.Fatal(err)
	}
	if status, err := disk.Monitor(nil).Final(t.Context()); status != contract.DiskLimit {
		t.Errorf("got %q, %v", status, err)
	}
}
