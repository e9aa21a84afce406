package images

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"skilld/images/internal/rootfs"
	"skilld/images/internal/source"
)

// builtDir is where build leaves an image, in its work folder.
const builtDir = "image"

// build flattens an image, and keeps it as one layer for the engines and as a
// folder for the native backend.
func build(ctx context.Context, workDir string, image *source.Image, limits rootfs.Limits, progress Progress) error {
	if progress == nil {
		progress = func(int64, int64) {}
	}
	work, err := os.OpenRoot(workDir)
	if err != nil {
		return err
	}
	defer work.Close()
	tree, err := rootfs.New(work, limits)
	if err != nil {
		return err
	}
	if err := image.ReadLayers(ctx, limits.Bytes, progress, tree.Apply); err != nil {
		return err
	}
	env, searchPath := environment(image.Env)
	if err := tree.Adapt(searchPath); err != nil {
		return err
	}
	stored := &record{Digest: image.Digest, Added: time.Now().UTC().Truncate(time.Second), Env: env, FromEngine: image.FromEngine}
	if stored.Items, err = tree.Items(); err != nil {
		return err
	}
	if err := work.Mkdir(builtDir, 0o755); err != nil {
		return err
	}
	size, err := stored.writeLayer(ctx, tree, filepath.Join(workDir, builtDir, layerFile))
	if err != nil {
		return err
	}
	stored.Size = stored.Layer.Size
	if runtime.GOOS == "linux" {
		stored.Size += size
		if err := tree.Unpack(ctx, builtDir+"/"+rootDir); err != nil {
			return err
		}
	} else {
		stored.Items = nil
	}
	if err := writeJSON(filepath.Join(workDir, builtDir, recordFile), stored); err != nil {
		return err
	}
	// A power cut must not leave a complete-looking image with empty files.
	return flush(workDir)
}

// environment returns an image's variables, each once, and its PATH. HOME is
// that of the image's user, who is not the sandbox's.
func environment(imageEnv []string) (env []string, searchPath string) {
	values := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	for _, variable := range imageEnv {
		if key, value, ok := strings.Cut(variable, "="); ok && key != "" && key != "HOME" && !strings.Contains(variable, "\x00") {
			values[key] = value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		env = append(env, key+"="+values[key])
	}
	return env, values["PATH"]
}

// writeLayer writes the tree to a file, notes it in the record, and returns the
// size of the tree's files.
func (r *record) writeLayer(ctx context.Context, tree *rootfs.Tree, name string) (int64, error) {
	file, err := os.Create(name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	plainSum, packedSum := sha256.New(), sha256.New()
	buffer := bufio.NewWriterSize(io.MultiWriter(file, packedSum), 1<<20)
	packer, err := gzip.NewWriterLevel(buffer, gzip.BestSpeed)
	if err != nil {
		return 0, err
	}
	size, err := tree.WriteTar(ctx, io.MultiWriter(packer, plainSum))
	if err := errors.Join(err, packer.Close(), buffer.Flush(), file.Sync()); err != nil {
		return 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	r.Layer = v1.Descriptor{MediaType: types.OCILayer, Digest: source.Sum(packedSum), Size: info.Size()}
	r.Config, err = engineConfig(r.Digest, source.Sum(plainSum))
	return size, err
}
