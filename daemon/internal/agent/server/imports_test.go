package server

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestNothingThatIsInitialisedLateIsImported(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	imports := strings.Fields(string(out))
	if err != nil || !slices.Contains(imports, "skilld/daemon/internal/agent/server") {
		t.Fatal(imports, err)
	}
	if slices.Contains(imports, "time") || slices.Contains(imports, "unicode") {
		t.Errorf("each agent would hold what the libraries allocate as they start, since it imports %s", imports)
	}
}
