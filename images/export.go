package images

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"skilld/images/internal/source"
)

// engineConfig describes the flattened image and nothing else. An engine would
// act on the original's volumes, entry point, user, health check and variables.
func engineConfig(digest, layer v1.Hash) ([]byte, error) {
	return json.Marshal(v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer}},
		Config:       v1.Config{Labels: map[string]string{"skilld.image.digest": digest.String()}},
	})
}

// ref names the image on an engine. The configuration holds the digests of the
// original and of the flattened layer, so one name never means other bytes.
func (r *record) ref() string {
	return fmt.Sprintf("localhost/skilld:%x", sha256.Sum256(r.Config))
}

func blobPath(blob v1.Descriptor) string { return "blobs/sha256/" + blob.Digest.Hex }

// export writes an OCI layout, for containerd, with the manifest.json that older
// Dockers read.
func (r *record) export(w io.Writer, dir string) error {
	config := source.Describe(types.OCIConfigJSON, r.Config)
	manifestJSON, err := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: []v1.Descriptor{r.Layer}})
	if err != nil {
		return err
	}
	manifest := source.Describe(types.OCIManifestSchema1, manifestJSON)
	manifest.Platform = &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	manifest.Annotations = map[string]string{"io.containerd.image.name": r.ref(), "org.opencontainers.image.ref.name": r.ref()}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{manifest}})
	if err != nil {
		return err
	}
	saved, err := json.Marshal([]map[string]any{{"Config": blobPath(config), "RepoTags": []string{r.ref()}, "Layers": []string{blobPath(r.Layer)}}})
	if err != nil {
		return err
	}
	layer, err := os.Open(filepath.Join(dir, layerFile))
	if err != nil {
		return err
	}
	defer layer.Close()

	archive := tar.NewWriter(w)
	write := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	for _, file := range []struct {
		name string
		data []byte
	}{
		{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)},
		{"index.json", index},
		{"manifest.json", saved},
		{blobPath(manifest), manifestJSON},
		{blobPath(config), r.Config},
	} {
		if err := write(file.name, int64(len(file.data)), bytes.NewReader(file.data)); err != nil {
			return err
		}
	}
	if err := write(blobPath(r.Layer), r.Layer.Size, layer); err != nil {
		return err
	}
	return archive.Close()
}
