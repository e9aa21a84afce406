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
		if spool, err = newSpool(work.dir); err == nil {
			defer spool.Close()
			image, err = source.FromArchive(ctx, file, spool, s.limits.Bytes, wanted)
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
	var info Info
	err = s.commit(ctx, work.dir, held == nil, named, s.tagFile(ref), func() error {
		stored, err := readJSON[record](filepath.Join(dir, recordFile))
		if err == nil {
			info = stored.info(named)
		}
		return err
	})
	return info, err
}

// commit moves an image that was built in scratch into the store, and writes its tag.
// In between it calls read, while nothing can delete the image.
func (s *Store) commit(ctx context.Context, scratch string, built bool, named tag, tagFile string, read func() error) error {
	if err := writeJSON(filepath.Join(scratch, "name"), named); err != nil {
		return err
	}
	lock, err := lease.Wait(ctx, s.dir, lease.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	if built {
		// Another process may have been faster.
		if err := os.Rename(filepath.Join(scratch, builtDir), s.imageDir(named.Digest)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := read(); err != nil {
		return fmt.Errorf("%w: remove the image, prune, and try again", err)
	}
	return os.Rename(filepath.Join(scratch, "name"), tagFile)
}

// newSpool returns a file with no name, which need never be written out.
func newSpool(dir string) (*os.File, error) {
	spool, err := os.Create(filepath.Join(dir, "archive"))
	if err != nil {
		return nil, err
	}
	if err := os.Remove(spool.Name()); err != nil {
		spool.Close()
		return nil, err
	}
	return spool, nil
}
