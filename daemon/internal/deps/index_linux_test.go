package deps

import (
	"os/exec"
	"testing"

	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/testrunner"
	"skilld/images"
)

// The sandbox that is asked has no network, so no index is contacted.
func TestTheDefaultIndexIsTheInstallersOwn(t *testing.T) {
	runner, caller := testrunner.New(t)
	base, err := runner.Provisioner.Backends.Candidates[0].Open(t.Context(), caller, images.HostName)
	if err != nil {
		t.Fatal(err)
	}
	for installer, want := range map[string]int{manifest.Pip: 2, manifest.NPM: 1} {
		t.Run(installer, func(t *testing.T) {
			if _, err := exec.LookPath(installer); err != nil {
				t.Skip(err)
			}
			places, err := (&Resolver{Runner: runner}).indexOf(t.Context(), installation{caller: caller, base: base, manifest: &manifest.Manifest{Installer: installer}})
			if err != nil || len(places) != want || places[0].Scheme != "https" {
				t.Errorf("got %v, %v", places, err)
			}
		})
	}
}
