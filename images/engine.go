package images

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"skilld/images/internal/source"
	"skilld/internal/lease"
	"skilld/internal/refusal"
	"skilld/sandbox"
)

// An engine's image is not run as it is, since an engine would act on its volumes and
// it lacks what flattening adds. The store keeps a copy, whose digest is the engine's
// id for the image. A tag for the engine and the name points to the latest copy.

func (s *Store) engineTagFile(engine string, ref name.Reference) string {
	return s.tagFile(ref) + "." + engine
}

// GetFrom is [Store.Get], but a name that the store lacks means what it does in an
// engine at this moment. That image is copied on first use.
func (s *Store) GetFrom(ctx context.Context, engine string, from sandbox.ImageSource, imageName string) (*Image, error) {
	image, err := s.Get(imageName)
	if refusal.Code(err) != refusal.ImageNotFound {
		return image, err
	}
	ref, _ := parseName(imageName)
	found, err := from.FindImage(ctx, familiar(ref))
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, s.notFound(ref, "the store or in "+engine)
	}
	digest, err := v1.NewHash(found.ID)
	if err != nil {
		return nil, refusal.Unavailable.Errorf("image_unavailable", "%s gives the image %s an id that is no digest: %w", engine, familiar(ref), err)
	}
	named := tag{Name: familiar(ref), Digest: digest, Engine: engine}
	if latest, err := readJSON[tag](s.engineTagFile(engine, ref)); err == nil && *latest == named {
		if image, err := s.open(ref, digest); err == nil {
			return image, nil
		}
	}
	if image, err = s.copyFrom(ctx, ref, named, found); err != nil {
		if class, _ := refusal.Of(err); class == refusal.Internal {
			err = refusal.HostError{Err: err}
		}
		return nil, refusal.Unavailable.Errorf("image_unavailable", "cannot copy the image %s from %s: %w", familiar(ref), engine, err)
	}
	s.dropOldCopies(ctx, from)
	return image, nil
}

// LatestCopy returns what [Store.GetFrom] last took from an engine, which it does not ask.
func (s *Store) LatestCopy(engine, imageName string) (*Image, error) {
	ref, err := parseName(imageName)
	if err != nil {
		return nil, err
	}
	named, err := readJSON[tag](s.engineTagFile(engine, ref))
	if err != nil {
		return nil, err
	}
	return s.open(ref, named.Digest)
}

// copyFrom stores an engine's image unless it is there, and points the tag at it.
// Of all who want one image, one copies and the others wait.
func (s *Store) copyFrom(ctx context.Context, ref name.Reference, named tag, found *sandbox.EngineImage) (*Image, error) {
	if err := s.makeDirs(); err != nil {
		return nil, err
	}
	work, err := s.openWork(ctx, named.Digest.Hex)
	if err != nil {
		return nil, err
	}
	defer work.Close()
	// A process that was killed may have left files in that folder.
	scratch, err := os.MkdirTemp(work.dir, "")
	if err != nil {
		return nil, err
	}
	held, err := lease.Wait(ctx, s.imageDir(named.Digest), lease.Shared)
	if err == nil {
		defer held.Release()
	} else if errors.Is(err, fs.ErrNotExist) {
		err = s.buildCopy(ctx, scratch, named.Digest, found)
	}
	if err != nil {
		return nil, err
	}
	var image *Image
	err = s.commit(ctx, scratch, held == nil, named, s.engineTagFile(named.Engine, ref), func() (err error) {
		image, err = s.open(ref, named.Digest)
		return err
	})
	if err != nil && image != nil {
		image.Close()
	}
	return image, err
}

func (s *Store) buildCopy(ctx context.Context, scratch string, digest v1.Hash, found *sandbox.EngineImage) error {
	spool, err := newSpool(scratch)
	if err != nil {
		return err
	}
	defer spool.Close()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(found.Export(ctx, writer)) }()
	image, err := source.FromArchive(ctx, reader, spool, s.limits.Bytes, func(string) bool { return false })
	if err != nil {
		return err
	}
	image.Digest, image.FromEngine = digest, true
	return build(ctx, scratch, image, s.limits, nil)
}

// dropOldCopies keeps rebuilds of a tag from filling the disk. What it cannot delete
// now is left to the next copy, or to Prune.
func (s *Store) dropOldCopies(ctx context.Context, from sandbox.ImageSource) {
	deleted, _ := s.collect(func(dir string) bool {
		stored, err := readJSON[record](filepath.Join(dir, recordFile))
		return err == nil && stored.FromEngine
	})
	for _, info := range deleted {
		from.UnloadImage(ctx, info.Ref)
	}
}
