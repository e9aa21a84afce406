package selfcopy

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestOtherSystemsNeedALinuxBuildBeside(t *testing.T) {
	t.Setenv(Variable, "")
	self, _ := os.Executable()
	want := filepath.Join(filepath.Dir(self), "skilld-linux-"+runtime.GOARCH)
	if _, err := linuxBinary("darwin"); err == nil || !strings.Contains(err.Error(), "go build -o "+want) {
		t.Errorf("got %v", err)
	}
}
