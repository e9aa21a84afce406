package daemon

import (
	"os/exec"
	"testing"

	"skilld/daemon/internal/manifest"
)

// The sandbox that is asked has no network, so no index is contacted.
func TestTheDefaultIndexIsTheInstallersOwn(t *testing.T) {
	service, err := New(Options{State: t.TempDir(), Backend: nativeBackend})
	if err != nil {
		t.Fatal(err)
	}
	defer service.Close()
	session, _ := service.Local(Local{})
	for installer, want := range map[string]int{manifest.Pip: 2, manifest.NPM: 1} {
		t.Run(installer, func(t *testing.T) {
			if _, err := exec.LookPath(installer); err != nil {
				t.Skip(err)
			}
			places, err := session.indexOf(t.Context(), service.backends.all[0], installer, "host")
			if err != nil || len(places) != want || places[0].Scheme != "https" {
				t.Errorf("got %v, %v", places, err)
			}
		})
	}
}
