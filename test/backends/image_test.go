package backends

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// toolsImage is a small image of the host's bash and a few tools.
var toolsImage = sync.OnceValue(func() v1.Image {
	files := map[string]string{"/bin/sh": must(exec.LookPath("bash"))}
	for _, program := range []string{"bash", "cat", "head", "ln", "ls", "mkdir", "sleep", "true"} {
		path := must(exec.LookPath(program))
		files["/usr/bin/"+program] = path
		for word := range strings.FieldsSeq(string(must(exec.Command("ldd", path).Output()))) {
			if strings.HasPrefix(word, "/") {
				files[word] = word
			}
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for path, source := range files {
		data := must(os.ReadFile(source))
		must(0, w.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(data))}))
		must(w.Write(data))
	}
	must(0, w.Close())
	layer := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }))
	base := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}}))
	return must(mutate.AppendLayers(base, layer))
})

// publish serves toolsImage from a loopback registry, and returns its name and digest.
func publish(t *testing.T) (imageName, digest string) {
	image := toolsImage()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	imageName = server.Listener.Addr().String() + "/tools:1"
	must(0, remote.Write(must(name.ParseReference(imageName)), image))
	return imageName, must(image.Digest()).String()
}
