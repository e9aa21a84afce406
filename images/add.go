package images

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"

	"skilld/images/internal/source"
	"skilld/internal/lease"
	"skilld/internal/refusal"
)

// Progress is told, often, how many bytes of an image's layers have been read.
// Writing the image takes some more time after the last. It may be nil.
type Progress func(done, total int64)

// Pull stores this machine's variant of an image from its registry, with the
// credentials of Docker's configuration. It reads no layer if the store has the
// image already.
func (s *Store) Pull(ctx context.Context, imageName string, progress Progress) (Info, error) {
	ref, err := parseName(imageName)
	if err != nil {
		return Info{}, err
	}
	info, err := s.pull(ctx, ref, progress)
	if err != nil {
		return Info{}, fmt.Errorf("pull %s: %w", familiar(ref), err)
	}
	return info, nil
}

func (s *Store) pull(ctx context.Context, ref name.Reference, progress Progress) (Info, error) {
	image, err := source.FromRegistry(ctx, ref)
	if err != nil {
		return Info{}, err
	}
	work, err := s.newWork()
	if err != nil {
		return Info{}, err
	}
	defer work.Close()
	return s.add(ctx, work, ref, image, progress)
}

// Import stores the image at path: an OCI layout folder, or a tar of one, of
// `docker save` or of a root file system. A tar may be compressed with gzip or
// zstd, and may come from a pipe. An empty imageName takes the archive's own.
func (s *Store) Import(ctx context.Context, path, imageName string, progress Progress) (Info, error) {
	info, err := s.importPath(ctx, path, imageName, progress)
	if err != nil {
		return Info{}, fmt.Errorf("import %s: %w", path, err)
	}
	return info, nil
}

func (s *Store) importPath(ctx context.Context, path, imageName string, progress Progress) (Info, error) {
	ref, err := parseName(imageName)
	if err != nil && imageName != "" {
		return Info{}, err
	}
	wanted := func(other string) bool {
		otherRef, err := parseName(other)
		return err == nil && ref != nil && (otherRef.Name() == ref.Name() || other == ref.Identifier())
	}
	file, err := os.Open(path)
	if err != nil {
		return Info{}, refusal.Invalid.Errorf("invalid_image", "%w", errors.Unwrap(err))
	}
	defer file.Close()
	work, err := s.newWork()
	if err != nil {
		return Info{}, err
	}
	defer work.Close()

	var image *source.Image
	if info, _ := file.Stat(); info != nil && info.IsDir() {
		var layout *os.Root
		if layout, err = os.OpenRoot(path); err == nil {
			defer layout.Close()
			image, err = source.FromFolder(layout, wanted)
		}
	} else {
		var spool *os.File
		if spool, err = os.Create(filepath.Join(work.dir, "archive")); err == nil {
			defer spool.Close()
			// With no name, it need never be written out.
			if err = os.Remove(spool.Name()); err == nil {
				image, err = source.FromArchive(ctx, file, spool, s.limits.Bytes, wanted)
			}
		}
	}
	if err != nil {
		return Info{}, err
	}
	if ref, err = nameFor(image, ref); err != nil {
		return Info{}, err
	}
	return s.add(ctx, work, ref, image, progress)
}

// nameFor returns the name to import an image under, given the user's, if any.
func nameFor(image *source.Image, ref name.Reference) (name.Reference, error) {
	if ref == nil && len(image.Names) == 0 {
		return nil, refusal.Invalid.Errorf("invalid_image_name", "the image has no name of its own: give it one")
	}
	if ref == nil {
		var err error
		if ref, err = parseName(image.Names[0]); err != nil {
			return nil, err
		}
	}
	if _, pinned := ref.(name.Digest); pinned && ref.Identifier() != image.Digest.String() {
		return nil, refusal.Invalid.Errorf("invalid_image_name", "the image has the digest %s, not the one in the name %s", image.Digest, familiar(ref))
	}
	return ref, nil
}

// add builds an image unless the store has it, and points a name at it.
func (s *Store) add(ctx context.Context, work *work, ref name.Reference, image *source.Image, progress Progress) (Info, error) {
	dir := s.imageDir(image.Digest)
	held, err := lease.Wait(ctx, dir, lease.Shared)
	if err == nil {
		defer held.Release()
	} else if errors.Is(err, fs.ErrNotExist) {
		err = build(ctx, work.dir, image, s.limits, progress)
	}
	if err != nil {
		return Info{}, err
	}
	named := tag{Name: familiar(ref), Digest: image.Digest}
	if err := writeJSON(filepath.Join(work.dir, "name"), named); err != nil {
		return Info{}, err
	}

	lock, err := lease.Wait(ctx, s.dir, lease.Exclusive)
	if err != nil {
		return Info{}, err
	}
	defer lock.Release()
	if held == nil {
		// Another process may have been faster.
		if err := os.Rename(filepath.Join(work.dir, builtDir), dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return Info{}, err
		}
	}
	stored, err := readJSON[record](filepath.Join(dir, recordFile))
	if err != nil {
		return Info{}, fmt.Errorf("%w: remove the image, prune, and try again", err)
	}
	return stored.info(named.Name), os.Rename(filepath.Join(work.dir, "name"), s.tagFile(ref))
}
