package images

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"skilld/internal/refusal"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, err error, code, text string) {
	t.Helper()
	if _, got := refusal.Of(err); err == nil || got != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %s: %v\nwant %s: %s", got, err, code, text)
	}
}

var modified = time.Unix(1_700_000_000, 0)

// layer makes a tar. An entry is "dir/", "file=text", "symlink->target",
// "hardlink=>target" or "device!", and may end with " MODE" or " MODE UID".
func layer(t testing.TB, entries ...string) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, entry := range entries {
		fields := strings.Split(entry, " ")
		header := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o755, ModTime: modified}
		var text string
		if name, target, ok := strings.Cut(fields[0], "->"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(fields[0], "=>"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
		} else if name, ok := strings.CutSuffix(fields[0], "!"); ok {
			header.Typeflag, header.Name = tar.TypeChar, name
		} else if header.Name, text, _ = strings.Cut(fields[0], "="); strings.HasSuffix(header.Name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if len(fields) > 1 {
			header.Mode, _ = strconv.ParseInt(fields[1], 8, 64)
		}
		if len(fields) > 2 {
			header.Uid, _ = strconv.Atoi(fields[2])
		}
		header.Size = int64(len(text))
		must(t, archive.WriteHeader(header))
		_, err := archive.Write([]byte(text))
		must(t, err)
	}
	must(t, archive.Close())
	return out.Bytes()
}

func imageOf(t testing.TB, config v1.Config, layers ...[]byte) v1.Image {
	return imageFor(t, runtime.GOARCH, config, layers...)
}

func imageFor(t testing.TB, arch string, config v1.Config, layers ...[]byte) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, Config: config})
	must(t, err)
	for _, data := range layers {
		next, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
		must(t, err)
		image, err = mutate.AppendLayers(image, next)
		must(t, err)
	}
	return image
}

func saveFile(t testing.TB, data []byte) string {
	name := filepath.Join(t.TempDir(), "archive")
	must(t, os.WriteFile(name, data, 0o600))
	return name
}

func importLayers(t testing.TB, store *Store, name string, layers ...[]byte) (Info, error) {
	var saved bytes.Buffer
	must(t, tarball.Write(nil, imageOf(t, v1.Config{}, layers...), &saved))
	return store.Import(t.Context(), saveFile(t, saved.Bytes()), name, nil)
}

func get(t testing.TB, store *Store, name string) *Image {
	t.Helper()
	image, err := store.Get(name)
	must(t, err)
	t.Cleanup(func() { image.Close() })
	return image
}

// unpacked returns the folder that an image's entries come from.
func unpacked(t testing.TB, image *Image) string {
	for _, entry := range image.Root.Entries {
		if entry.Path == "/etc" {
			return filepath.Dir(entry.Source)
		}
	}
	t.Skip("images are unpacked on Linux only")
	return ""
}

// contents lists the files and symlinks beneath /usr, as layer writes them.
func contents(t testing.TB, image *Image) string {
	root := unpacked(t, image)
	var all []string
	must(t, filepath.WalkDir(root+"/usr", func(name string, entry fs.DirEntry, err error) error {
		short := strings.TrimPrefix(name, root+"/")
		if target, _ := os.Readlink(name); target != "" {
			all = append(all, short+"->"+target)
		} else if err == nil && !entry.IsDir() {
			data, _ := os.ReadFile(name)
			all = append(all, short+"="+string(data))
		}
		return err
	}))
	return strings.Join(all, " ")
}

func wantEmpty(t testing.TB, store *Store) {
	t.Helper()
	if left, _ := filepath.Glob(store.dir + "/*/*"); len(left) > 0 {
		t.Errorf("left in the store: %v", left)
	}
}
