package deps

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"skilld/daemon/internal/manifest"
	"skilld/images"
	"skilld/sandbox"
)

func TestARunnerThatTheImageHasIsNotNeeded(t *testing.T) {
	const header = "#define NODE_MAJOR_VERSION %d\n#define NODE_MINOR_VERSION %d\n"
	for _, c := range []struct {
		program, header string
		want            bool
	}{
		{program: "tsx", want: true},
		{program: "bun"},
		{program: "node"},
		{program: "node", header: fmt.Sprintf(header, 22, 17)},
		{program: "node", header: fmt.Sprintf(header, 22, 18), want: true},
		{program: "node", header: fmt.Sprintf(header, 23, 5)},
		{program: "node", header: fmt.Sprintf(header, 24, 0), want: true},
	} {
		root := t.TempDir()
		for name, content := range map[string]string{"usr/bin/" + c.program: "", "usr/include/node/node_version.h": c.header} {
			name = filepath.Join(root, name)
			_ = os.MkdirAll(filepath.Dir(name), 0o755)
			if err := os.WriteFile(name, []byte(content), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		image := &images.Image{Env: []string{"PATH=/bin:/usr/bin"}, Root: sandbox.Image{Entries: []sandbox.Entry{{Path: "/usr", Source: root + "/usr"}}}}
		if got := onImage(manifest.Runners(map[string][]string{"tsx": {"node"}}, nil)[0], image); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
