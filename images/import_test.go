package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
)

func gzipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	must(t, err)
	must(t, w.Close())
	return out.Bytes()
}

// manyPlatforms puts an image in an index, behind one for another machine.
func manyPlatforms(t *testing.T, image v1.Image) v1.ImageIndex {
	on := func(arch string) v1.Descriptor {
		return v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}
	}
	return mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: imageFor(t, "s390x", v1.Config{}, layer(t, "usr/a=other")), Descriptor: on("s390x")},
		mutate.IndexAddendum{Add: image, Descriptor: on(runtime.GOARCH)})
}

func TestImportFormats(t *testing.T) {
	rootfs := layer(t, "./", "./manifest.json=[]", "./usr/a=1")
	image := imageOf(t, v1.Config{}, rootfs)
	var saved, packed bytes.Buffer
	must(t, tarball.Write(name.MustParseReference("own:1"), image, &saved))
	dir, err := layout.Write(t.TempDir(), empty.Index)
	must(t, err)
	must(t, dir.AppendIndex(manyPlatforms(t, image), layout.WithAnnotations(map[string]string{"io.containerd.image.name": "docker.io/library/own:1"})))
	archive := tar.NewWriter(&packed)
	must(t, archive.AddFS(os.DirFS(string(dir))))
	must(t, archive.Close())
	encoder, err := zstd.NewWriter(nil)
	must(t, err)

	for format, test := range map[string]struct{ path, name string }{
		"rootfs":           {saveFile(t, rootfs), "own:1"},
		"rootfs, gzip":     {saveFile(t, gzipped(t, rootfs)), "own:1"},
		"rootfs, zstd":     {saveFile(t, encoder.EncodeAll(rootfs, nil)), "docker.io/library/own:1"},
		"docker save":      {saveFile(t, saved.Bytes()), ""},
		"docker save gzip": {saveFile(t, gzipped(t, saved.Bytes())), ""},
		"OCI layout":       {string(dir), ""},
		"OCI archive":      {saveFile(t, packed.Bytes()), ""},
	} {
		t.Run(format, func(t *testing.T) {
			store := NewStore(t.TempDir())
			info, err := store.Import(t.Context(), test.path, test.name, nil)
			must(t, err)
			if got := contents(t, get(t, store, "own:1")); got != "usr/a=1" || info.Name != "own:1" {
				t.Errorf("got %s as %s", got, info.Name)
			}
		})
	}
}

func TestImportPicksOneOfSeveral(t *testing.T) {
	var saved bytes.Buffer
	must(t, tarball.MultiRefWrite(map[name.Reference]v1.Image{
		name.MustParseReference("one:1"): imageOf(t, v1.Config{}, layer(t, "usr/a=1")),
		name.MustParseReference("two:1"): imageOf(t, v1.Config{}, layer(t, "usr/a=2")),
	}, &saved))
	store, path := NewStore(t.TempDir()), saveFile(t, saved.Bytes())
	_, err := store.Import(t.Context(), path, "", nil)
	wantCode(t, err, "invalid_image", "two:1")
	_, err = store.Import(t.Context(), path, "two:1", nil)
	must(t, err)
	if got := contents(t, get(t, store, "two:1")); got != "usr/a=2" {
		t.Errorf("got %s", got)
	}
}

func TestImportRefusals(t *testing.T) {
	rootfs := layer(t, "usr/a="+string(bytes.Repeat([]byte("x"), 2000)))
	var saved, foreign bytes.Buffer
	must(t, tarball.Write(nil, imageOf(t, v1.Config{Env: []string{"A=good"}}, rootfs), &saved))
	must(t, tarball.Write(nil, imageFor(t, "s390x", v1.Config{}, rootfs), &foreign))
	zipped := gzipped(t, rootfs)
	store := NewStore(t.TempDir())
	for _, test := range []struct{ path, name, code, text string }{
		{saveFile(t, rootfs), "", "invalid_image_name", "no name"},
		{saveFile(t, rootfs), "host", "invalid_image_name", "host's programs"},
		{saveFile(t, rootfs), "Upper", "invalid_image_name", "lower case"},
		{saveFile(t, rootfs), "x@sha256:" + string(bytes.Repeat([]byte("0"), 64)), "invalid_image_name", "has the digest"},
		{saveFile(t, rootfs[:1500]), "x", "invalid_image", "cut short"},
		{saveFile(t, zipped[:len(zipped)-4]), "x", "invalid_image", "cut short"},
		{saveFile(t, []byte("FROM debian\n")), "x", "invalid_image", "not a whole tar"},
		{saveFile(t, nil), "x", "invalid_image", "holds no"},
		{saveFile(t, layer(t, "rootfs/usr/a")), "x", "invalid_image", "at its top"},
		{saveFile(t, bytes.Replace(saved.Bytes(), []byte("A=good"), []byte("A=evil"), 1)), "x", "invalid_image", "digest"},
		{saveFile(t, foreign.Bytes()), "x", "wrong_platform", "s390x"},
		{t.TempDir(), "x", "invalid_image", "no OCI layout"},
		{t.TempDir() + "/none", "x", "invalid_image", "no such file"},
	} {
		_, err := store.Import(t.Context(), test.path, test.name, nil)
		wantCode(t, err, test.code, test.text)
		wantEmpty(t, store)
	}
	_, err := store.Import(t.Context(), saveFile(t, rootfs), "x", nil)
	must(t, err)
}

func TestExport(t *testing.T) {
	var saved, exported bytes.Buffer
	config := v1.Config{Env: []string{"A=1", "HOME=/root", "PATH=/opt/bin", "A=2"}, Entrypoint: []string{"x"}, Volumes: map[string]struct{}{"/data": {}}}
	must(t, tarball.Write(nil, imageOf(t, config, layer(t, "usr/a=1", "usr/gone"), layer(t, "usr/.wh.gone", "usr/b=>usr/a")), &saved))
	store := NewStore(t.TempDir())
	_, err := store.Import(t.Context(), saveFile(t, saved.Bytes()), "x", nil)
	must(t, err)
	image := get(t, store, "x")
	if len(image.Env) != 2 || image.Env[0] != "A=2" || image.Env[1] != "PATH=/opt/bin" {
		t.Errorf("the variables are %q", image.Env)
	}
	must(t, image.Root.Archive(&exported))
	path := saveFile(t, exported.Bytes())

	tag, err := name.NewTag(image.Root.Ref)
	must(t, err)
	asDocker, err := tarball.ImageFromPath(path, &tag)
	must(t, err)
	file, err := asDocker.ConfigFile()
	must(t, err)
	if c := file.Config; c.Env != nil || c.Entrypoint != nil || c.Volumes != nil || c.Labels["skilld.image.digest"] != image.Digest {
		t.Errorf("an engine gets %+v", c)
	}
	_, err = store.Import(t.Context(), path, "", nil)
	must(t, err)
	if got := contents(t, get(t, store, image.Root.Ref)); got != "usr/a=1 usr/b=1" {
		t.Errorf("the export holds %s", got)
	}
}
