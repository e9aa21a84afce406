// Package source owns the reading of images from registries and archives, and
// the checking of their digests.
package source

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"skilld/internal/refusal"
)

// maxJSON bounds a manifest or a configuration.
const maxJSON = 8 << 20

// Image is an image for this machine whose layers are yet to be read.
type Image struct {
	// Digest is that of the manifest.
	Digest v1.Hash
	// Names are those that an archive gives the image.
	Names []string
	Env   []string
	// FromEngine marks a copy of an engine's image, whose Digest is the engine's id.
	FromEngine bool

	layers  []v1.Descriptor
	diffIDs []v1.Hash
	open    opener
}

// opener opens a blob, which it need not verify.
type opener func(v1.Hash) (io.ReadCloser, error)

func invalid(format string, args ...any) error {
	return refusal.Invalid.Errorf("invalid_image", format, args...)
}

// platform is Linux also on macOS, where the engine runs in a virtual machine.
func platform() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

func wrongPlatform(has string) error {
	return refusal.Invalid.Errorf("wrong_platform", "the image is for %.200q, and this machine needs %s", has, platform().String())
}

// fromManifest reads an image's configuration and checks that it can run here.
func fromManifest(raw []byte, open opener) (*Image, error) {
	var manifest v1.Manifest
	if err := json.Unmarshal(raw, &manifest); err != nil {
		return nil, invalid("its manifest is malformed: %w", err)
	}
	if !manifest.Config.MediaType.IsConfig() {
		return nil, invalid("it is no container image of today: its configuration has the type %.100q", manifest.Config.MediaType)
	}
	data, err := readBlob(manifest.Config, open)
	if err != nil {
		return nil, err
	}
	var config v1.ConfigFile
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, invalid("its configuration is malformed: %w", err)
	}
	if config.OS != platform().OS || config.Architecture != platform().Architecture {
		return nil, wrongPlatform(config.OS + "/" + config.Architecture)
	}
	if len(config.RootFS.DiffIDs) != len(manifest.Layers) {
		return nil, invalid("its manifest has %d layers and its configuration %d", len(manifest.Layers), len(config.RootFS.DiffIDs))
	}
	return &Image{Digest: digestOf(raw), Env: config.Config.Env, layers: manifest.Layers, diffIDs: config.RootFS.DiffIDs, open: open}, nil
}

func digestOf(data []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(data))}
}

// Describe returns the descriptor of a blob.
func Describe(mediaType types.MediaType, data []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Digest: digestOf(data), Size: int64(len(data))}
}

func readBlob(blob v1.Descriptor, open opener) ([]byte, error) {
	if blob.Size > maxJSON {
		return nil, refusal.TooLarge.Errorf("image_too_large", "%s is larger than %d MiB", blob.Digest, maxJSON>>20)
	}
	r, err := open(blob.Digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, blob.Size))
	if err == nil && digestOf(data) != blob.Digest {
		err = mismatch(blob.Digest)
	}
	return data, err
}

func mismatch(want v1.Hash) error {
	return invalid("the content of %s does not match its digest", want)
}

// ReadLayers hands each layer's tar to apply, lowest first. A layer's digests
// are known only at its end, so the caller must discard its work on an error.
// Together the tars may have maxBytes. Progress counts bytes as stored.
func (i *Image) ReadLayers(ctx context.Context, maxBytes int64, progress func(done, total int64), apply func(io.Reader) error) error {
	var done, total int64
	for _, layer := range i.layers {
		if layer.Size < 0 || layer.Size > maxBytes-total {
			return tooLarge(maxBytes)
		}
		total += layer.Size
	}
	stored := func(n int) error {
		if n > 0 {
			done += int64(n)
			progress(done, total)
		}
		return nil
	}
	unpacked := limit(ctx, maxBytes)
	for n := range i.layers {
		if err := i.readLayer(n, stored, unpacked, apply); err != nil {
			return fmt.Errorf("layer %d of %d: %w", n+1, len(i.layers), err)
		}
	}
	return nil
}

func (i *Image) readLayer(n int, stored, unpacked func(int) error, apply func(io.Reader) error) error {
	layer := i.layers[n]
	blob, err := i.open(layer.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	outer := newMeter(io.LimitReader(blob, layer.Size), stored)
	plain, err := decompress(outer)
	if err != nil {
		return err
	}
	defer plain.Close()
	inner := newMeter(plain, unpacked)
	if err := apply(inner); err != nil {
		return err
	}
	if err := inner.verify(i.diffIDs[n]); err != nil {
		return err
	}
	return outer.verify(layer.Digest)
}

func tooLarge(maxBytes int64) error {
	return refusal.TooLarge.Errorf("image_too_large", "the image is larger than %d MiB", maxBytes>>20)
}

// limit returns a counter for a meter that stops past maxBytes, or with ctx.
func limit(ctx context.Context, maxBytes int64) func(int) error {
	var seen int64
	return func(n int) error {
		if seen += int64(n); seen > maxBytes {
			return tooLarge(maxBytes)
		}
		return ctx.Err()
	}
}

// meter hashes and counts what is read through it.
type meter struct {
	r     io.Reader
	hash  hash.Hash
	count func(int) error
}

func newMeter(r io.Reader, count func(int) error) *meter { return &meter{r, sha256.New(), count} }

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.hash.Write(p[:n])
	if err := m.count(n); err != nil {
		return 0, err
	}
	return n, err
}

// Sum returns the digest of what was written to a SHA-256.
func Sum(h hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", h.Sum(nil))}
}

// verify reads to the end and compares the digest.
func (m *meter) verify(want v1.Hash) error {
	if _, err := io.Copy(io.Discard, m); err != nil {
		return err
	}
	if Sum(m.hash) != want {
		return mismatch(want)
	}
	return nil
}

// decompress goes by content, as engines do: media types are often wrong.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		plain, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, damaged(err)
		}
		return explained{plain, damaged}, nil
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		plain, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, damaged(err)
		}
		return explained{plain.IOReadCloser(), damaged}, nil
	}
	return io.NopCloser(buffered), nil
}

// explained is a reader whose errors say who is at fault: the image for a
// decompressor's, and the registry for a transfer's.
type explained struct {
	io.ReadCloser
	explain func(error) error
}

func (e explained) Read(p []byte) (int, error) {
	n, err := e.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = e.explain(err)
	}
	return n, err
}

func damaged(err error) error {
	if class, _ := refusal.Of(err); class != refusal.Internal {
		return err
	}
	return invalid("the data is damaged or cut short: %w", err)
}
