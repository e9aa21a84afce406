package backends

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"skilld/client"
	"skilld/internal/testdaemon"
	"skilld/internal/testengine"
)

// checkEnginesImage runs on an image that only the engine has, and rebuilds it.
func checkEnginesImage(t *testing.T, engine *testengine.Engine, backend string) {
	list, load := []string{"images", "--format", "{{.Repository}}"}, []string{"load", "--input"}
	if backend == "containerd" {
		list, load = []string{"images", "list", "--quiet"}, []string{"images", "import"}
	}
	loaded := func() int { return strings.Count(must(engine.Client(list...)), "localhost/skilld") }
	build := func(version string) {
		image := must(mutate.Config(toolsImage(), v1.Config{
			Env: []string{"VERSION=" + version}, User: "root", Entrypoint: []string{"false"}, Volumes: map[string]struct{}{"/usr/bin": {}},
		}))
		file := filepath.Join(t.TempDir(), "x.tar")
		must(0, tarball.WriteToFile(file, must(name.NewTag("docker.io/library/x:latest")), image))
		must(engine.Client(append(load, file)...))
	}
	d := testdaemon.New(t, map[string]string{"skilld.yaml": "version: 1\ncommands: true\nimage: x\n"})
	d.Env = append(d.Env, engine.Env...)
	if out, err := d.Command("exec", "--backend", backend, "true").CombinedOutput(); err == nil || !strings.Contains(string(out), "not in the store or in "+backend) {
		t.Errorf("with no image: %v: %s", err, out)
	}

	before := loaded()
	build("1")
	must(d.Command("exec", "--backend", backend, "true").Output())
	build("2")
	d.Start("--backend", backend)
	for _, version := range []string{"2", "3"} {
		if version == "3" {
			if got := loaded(); got != before+1 {
				t.Errorf("the engine has %d images of skilld's, and had %d", got, before)
			}
			build(version)
		}
		result, err := d.Execute(t.Context(), client.Request{Command: `echo $VERSION $HOME; echo >/usr/bin/new`})
		if err != nil || result.Stdout != version+" /home/skill\n" || !strings.Contains(result.Stderr, "Read-only") {
			t.Fatalf("version %s: %+v, %v", version, result, err)
		}
	}

	id := engineID(engine, backend)
	if out := must(d.Command("audit", "--json", "--event", "run_start").Output()); strings.Count(string(out), fmt.Sprintf(`"image_digest":%q`, id)) != 1 {
		t.Errorf("the audit log should have %s once: %s", id, out)
	}
	must(0, d.Process.Signal(os.Interrupt))
	d.Wait()
}

func engineID(engine *testengine.Engine, backend string) string {
	if backend == "containerd" {
		table := must(engine.Client("images", "list", "name==docker.io/library/x:latest"))
		return table[strings.Index(table, "sha256:"):][:len("sha256:")+64]
	}
	var found []struct{ ID string }
	must(0, json.Unmarshal([]byte(must(engine.Client("image", "inspect", "x"))), &found))
	return found[0].ID
}
