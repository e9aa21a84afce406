package images

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// serve starts a registry behind a filter, which reports whether it answered.
func serve(t *testing.T, filter func(http.ResponseWriter, *http.Request) bool) (host string) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if filter == nil || !filter(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func push(t *testing.T, imageName string, image remote.Taggable) {
	ref, err := name.ParseReference(imageName)
	must(t, err)
	must(t, remote.Push(ref, image, remote.WithAuth(&authn.Basic{Username: "me", Password: "pw"})))
}

func TestPull(t *testing.T) {
	t.Chdir(t.TempDir())
	host, store := serve(t, nil), NewStore("relative")
	image := imageOf(t, v1.Config{}, layer(t, "usr/a=1"), layer(t, "usr/b=2"))
	index := manyPlatforms(t, image)
	push(t, host+"/app", index)
	_, err := store.Get(host + "/app")
	wantCode(t, err, "image_not_found", "`skilld images pull "+host+"/app:latest`")

	var done, total int64
	info, err := store.Pull(t.Context(), host+"/app", func(d, all int64) { done, total = d, all })
	must(t, err)
	digest, _ := image.Digest()
	if info.Digest != digest.String() || done == 0 || done != total {
		t.Errorf("got %+v after %d of %d bytes", info, done, total)
	}
	indexDigest, _ := index.Digest()
	_, err = store.Pull(t.Context(), host+"/app@"+indexDigest.String(), func(int64, int64) { t.Error("a stored image was read again") })
	must(t, err)
	for _, suffix := range []string{"", ":latest", "@" + digest.String(), "@" + indexDigest.String()} {
		if got := get(t, store, host+"/app"+suffix); got.Digest != info.Digest || contents(t, got) != "usr/a=1 usr/b=2" {
			t.Errorf("app%s is %+v", suffix, got)
		}
	}
	_, err = store.Pull(t.Context(), host+"/app:none", nil)
	wantCode(t, err, "image_not_found", "does not have")
}

func TestPullWithCredentials(t *testing.T) {
	host := serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "me" && password == "pw" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	push(t, host+"/app", imageOf(t, v1.Config{}, layer(t, "usr/a=1")))
	store, dir := NewStore(t.TempDir()), os.Getenv("DOCKER_CONFIG")
	_, err := store.Pull(t.Context(), host+"/app", nil)
	wantCode(t, err, "registry_denied", "docker login "+host)

	t.Setenv("PATH", dir)
	must(t, os.WriteFile(dir+"/docker-credential-test", []byte("#!/bin/sh\necho '{\"Username\":\"me\",\"Secret\":\"pw\"}'\n"), 0o700))
	for _, config := range []string{
		fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:pw"))),
		fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, host),
	} {
		must(t, os.WriteFile(dir+"/config.json", []byte(config), 0o600))
		if _, err := store.Pull(t.Context(), host+"/app", nil); err != nil {
			t.Errorf("with %s: %v", config, err)
		}
	}
}

func TestFailedPullLeavesNothing(t *testing.T) {
	image := imageOf(t, v1.Config{}, layer(t, "usr/a=1"))
	manifest, err := image.Manifest()
	must(t, err)
	host := serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		swap := r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/swapped/blobs/"+manifest.Layers[0].Digest.String())
		if swap {
			_, _ = w.Write(gzipped(t, layer(t)))
		}
		return swap
	})
	push(t, host+"/swapped", image)
	push(t, host+"/good", image)
	push(t, host+"/foreign", imageFor(t, "s390x", v1.Config{}, layer(t, "usr/a=1")))
	store := NewStore(t.TempDir())
	if _, err = store.Pull(t.Context(), host+"/swapped", nil); err == nil || !strings.Contains(err.Error(), manifest.Layers[0].Digest.Hex) {
		t.Errorf("a swapped layer gave %v", err)
	}
	_, err = store.Pull(t.Context(), host+"/foreign", nil)
	wantCode(t, err, "wrong_platform", "s390x")
	ctx, cancel := context.WithCancel(t.Context())
	if _, err = store.Pull(ctx, host+"/good", func(int64, int64) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("a canceled pull gave %v", err)
	}
	wantEmpty(t, store)
}
