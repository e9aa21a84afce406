package images

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"skilld/sandbox"
)

// fakeEngine has at most one image, x:latest.
type fakeEngine struct {
	image    v1.Image
	broken   error // ends each export halfway
	exports  atomic.Int32
	unloaded []string
}

func (e *fakeEngine) build(t *testing.T, text string) (id string) {
	e.image = imageOf(t, v1.Config{Env: []string{"BUILD=" + text, "HOME=/root"}}, layer(t, "usr/bin/python3="+text))
	digest, err := e.image.ConfigName()
	must(t, err)
	return digest.String()
}

func (e *fakeEngine) FindImage(_ context.Context, name string) (*sandbox.EngineImage, error) {
	if e.image == nil || name != "x:latest" {
		return nil, nil
	}
	id, err := e.image.ConfigName()
	return &sandbox.EngineImage{ID: id.String(), Export: func(_ context.Context, w io.Writer) error {
		if e.exports.Add(1); e.broken != nil {
			_, _ = w.Write(make([]byte, 100))
			return e.broken
		}
		return tarball.Write(nil, e.image, w)
	}}, err
}

func (e *fakeEngine) UnloadImage(_ context.Context, ref string) { e.unloaded = append(e.unloaded, ref) }

func getFrom(t *testing.T, store *Store, engine *fakeEngine) *Image {
	t.Helper()
	image, err := store.GetFrom(t.Context(), "docker", engine, "x")
	must(t, err)
	t.Cleanup(func() { image.Close() })
	return image
}

func TestAnEnginesImageIsCopiedOnce(t *testing.T) {
	store, engine := NewStore(t.TempDir()), &fakeEngine{}
	id := engine.build(t, "one")
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if image, err := store.GetFrom(t.Context(), "docker", engine, "x"); err != nil || image.Close() != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if deleted, err := store.Prune(); err != nil || len(deleted) > 0 {
		t.Errorf("pruned %v, %v", deleted, err)
	}
	image := getFrom(t, store, engine)
	if engine.exports.Load() != 1 || image.Digest != id || image.Name != "x:latest" || len(image.Env) != 2 || image.Env[0] != "BUILD=one" {
		t.Errorf("got %+v after %d exports", image, engine.exports.Load())
	}
	if got := contents(t, image); got != "usr/bin/python->python3 usr/bin/python3=one" {
		t.Errorf("the copy has %s", got)
	}

	// The name stays the engine's.
	_, err := store.Get("x")
	wantCode(t, err, "image_not_found", "skilld images pull x:latest")
	engine.image = nil
	_, err = store.GetFrom(t.Context(), "docker", engine, "x")
	wantCode(t, err, "image_not_found", "is not in the store or in docker")
	image.Close()
	if deleted, err := store.Remove("x"); err != nil || len(deleted) != 1 {
		t.Errorf("removed %v, %v", deleted, err)
	}
	wantEmpty(t, store)
}

func TestARebuiltTagIsANewImage(t *testing.T) {
	store, engine := NewStore(t.TempDir()), &fakeEngine{}
	engine.build(t, "one")
	first := getFrom(t, store, engine)
	id := engine.build(t, "two")
	second := getFrom(t, store, engine)
	if second.Digest != id || second.Root.Ref == first.Root.Ref || second.PackagesID("python3", "m") == first.PackagesID("python3", "m") {
		t.Errorf("got %+v after %+v", second, first)
	}
	if latest, err := store.LatestCopy("docker", "x"); err != nil || latest.Close() != nil || latest.Digest != id {
		t.Errorf("the latest copy is %+v, %v", latest, err)
	}

	// Only the copy that nobody uses goes.
	first.Close()
	engine.build(t, "three")
	getFrom(t, store, engine)
	if list, err := store.List(); err != nil || len(list) != 2 || list[0].Digest != id || list[1].Engine != "docker" {
		t.Errorf("the store has %+v, %v", list, err)
	}
	if !slices.Equal(engine.unloaded, []string{first.Root.Ref}) {
		t.Errorf("unloaded %q", engine.unloaded)
	}
}

func TestTheStoresNameComesBeforeAnEngines(t *testing.T) {
	store, engine := NewStore(t.TempDir()), &fakeEngine{}
	id := engine.build(t, "one")
	getFrom(t, store, engine)
	stored, err := importLayers(t, store, "x", layer(t, "usr/stored=1"))
	must(t, err)
	if image := getFrom(t, store, engine); image.Digest != stored.Digest {
		t.Errorf("got %+v", image)
	}
	_, err = store.Remove("x")
	must(t, err)
	if image := getFrom(t, store, engine); image.Digest != id || engine.exports.Load() != 1 {
		t.Errorf("got %+v after %d exports", image, engine.exports.Load())
	}
}

func TestAFailedCopyLeavesNothing(t *testing.T) {
	store, engine := NewStore(t.TempDir()), &fakeEngine{broken: errors.New("the engine went away")}
	engine.build(t, "one")
	_, err := store.GetFrom(t.Context(), "docker", engine, "x")
	wantCode(t, err, "image_unavailable", "the engine went away")
	wantEmpty(t, store)
}
