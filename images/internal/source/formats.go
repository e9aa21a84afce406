package source

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"skilld/internal/text"
)

func (f files) read(name string) ([]byte, error) {
	r, err := f(name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, maxJSON))
}

func (f files) readJSON(name string, value any) error {
	data, err := f.read(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text.Decode(data), value); err != nil {
		return invalid("its %s is malformed: %w", name, err)
	}
	return nil
}

// pick returns the only image of an archive, or the one with a wanted name.
func pick(names [][]string, wanted func(string) bool) (int, error) {
	if len(names) == 1 {
		return 0, nil
	}
	if i := slices.IndexFunc(names, func(names []string) bool { return slices.ContainsFunc(names, wanted) }); i >= 0 {
		return i, nil
	}
	return 0, invalid("it holds %d images: import one by its name (%.500q)", len(names), strings.Join(slices.Concat(names...), ", "))
}

func fromLayout(layout files, wanted func(string) bool) (*Image, error) {
	var index v1.IndexManifest
	if err := layout.readJSON("index.json", &index); err != nil {
		return nil, err
	}
	var manifests []v1.Descriptor
	var names [][]string
	for _, manifest := range index.Manifests {
		if !fits(manifest) {
			continue
		}
		// An image with several names is listed once for each.
		i := slices.IndexFunc(manifests, func(m v1.Descriptor) bool { return m.Digest == manifest.Digest })
		if i < 0 {
			i, manifests, names = len(manifests), append(manifests, manifest), append(names, nil)
		}
		if name := cmp.Or(manifest.Annotations["io.containerd.image.name"], manifest.Annotations["org.opencontainers.image.ref.name"]); name != "" {
			names[i] = append(names[i], name)
		}
	}
	if len(manifests) == 0 && len(index.Manifests) > 0 {
		return nil, wrongPlatform(index.Manifests[0].Platform.String())
	}
	i, err := pick(names, wanted)
	if err != nil {
		return nil, err
	}
	open := func(digest v1.Hash) (io.ReadCloser, error) {
		return layout(path.Join("blobs", digest.Algorithm, digest.Hex))
	}
	manifest := manifests[i]
	raw, err := readBlob(manifest, open)
	for depth := 0; err == nil && manifest.MediaType.IsIndex(); depth++ {
		if manifest, err = choose(raw, depth); err == nil {
			raw, err = readBlob(manifest, open)
		}
	}
	if err != nil {
		return nil, err
	}
	image, err := fromManifest(raw, open)
	if err != nil {
		return nil, err
	}
	// A layout's name is often a bare tag, which says nothing of the image.
	image.Names = slices.DeleteFunc(names[i], func(name string) bool { return !strings.ContainsAny(name, ":/") })
	return image, nil
}

func fromDockerSave(archive files, wanted func(string) bool) (*Image, error) {
	var saved []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := archive.readJSON("manifest.json", &saved); err != nil {
		return nil, err
	}
	var names [][]string
	for _, image := range saved {
		names = append(names, image.RepoTags)
	}
	i, err := pick(names, wanted)
	if err != nil {
		return nil, err
	}
	config, err := archive.read(saved[i].Config)
	if err != nil {
		return nil, err
	}
	// The configuration's digest is in its file name, and it has the layers'.
	named := strings.TrimPrefix(strings.TrimSuffix(path.Base(saved[i].Config), ".json"), "sha256:")
	if want, err := v1.NewHash("sha256:" + named); err == nil && want != digestOf(config) {
		return nil, mismatch(want)
	}
	const maxLayers = 500
	if len(saved[i].Layers) > maxLayers {
		return nil, invalid("it has more than %d layers", maxLayers)
	}
	var layers []v1.Descriptor
	paths := map[v1.Hash]string{}
	for _, name := range saved[i].Layers {
		r, err := archive(name)
		if err != nil {
			return nil, err
		}
		digest, size, err := v1.SHA256(r)
		r.Close()
		if err != nil {
			return nil, err
		}
		layers, paths[digest] = append(layers, v1.Descriptor{Digest: digest, Size: size}), name
	}
	image, err := assemble(config, layers, func(digest v1.Hash) (io.ReadCloser, error) { return archive(paths[digest]) })
	if err != nil {
		return nil, err
	}
	image.Names = names[i]
	return image, nil
}

// assemble makes the manifest of an image that came without one.
func assemble(config []byte, layers []v1.Descriptor, open opener) (*Image, error) {
	for i := range layers {
		layers[i].MediaType = types.OCIUncompressedLayer
	}
	blob := Describe(types.OCIConfigJSON, config)
	manifest, err := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: blob, Layers: layers})
	if err != nil {
		return nil, err
	}
	return fromManifest(manifest, func(digest v1.Hash) (io.ReadCloser, error) {
		if digest == blob.Digest {
			return io.NopCloser(bytes.NewReader(config)), nil
		}
		return open(digest)
	})
}
