package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"skilld/internal/refusal"
)

// FromRegistry finds the image for this machine in a registry, with the
// credentials of Docker's configuration.
func FromRegistry(ctx context.Context, ref name.Reference) (*Image, error) {
	if isLoopback((&url.URL{Host: ref.Context().RegistryStr()}).Hostname()) {
		var err error
		if ref, err = name.ParseReference(ref.Name(), name.Insecure); err != nil {
			return nil, err
		}
	}
	repo := ref.Context()
	puller, err := remote.NewPuller(remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithTransport(tlsOnly{remote.DefaultTransport}), remote.WithUserAgent("skilld"))
	if err != nil {
		return nil, err
	}
	found, err := puller.Get(ctx, ref)
	for depth := 0; err == nil && found.MediaType.IsIndex(); depth++ {
		var manifest v1.Descriptor
		if manifest, err = choose(found.Manifest, depth); err != nil {
			return nil, err
		}
		found, err = puller.Get(ctx, repo.Digest(manifest.Digest.String()))
	}
	if err != nil {
		return nil, explain(repo, err)
	}
	return fromManifest(found.Manifest, func(digest v1.Hash) (io.ReadCloser, error) {
		layer, err := puller.Layer(ctx, repo.Digest(digest.String()))
		if err != nil {
			return nil, explain(repo, err)
		}
		body, err := layer.Compressed()
		if err != nil {
			return nil, explain(repo, err)
		}
		return explained{body, func(err error) error { return explain(repo, err) }}, nil
	})
}

// choose picks this machine's image from an index that lies depth indexes deep.
func choose(raw []byte, depth int) (v1.Descriptor, error) {
	var index v1.IndexManifest
	if err := json.Unmarshal(raw, &index); err != nil {
		return v1.Descriptor{}, invalid("its index is malformed: %w", err)
	}
	if depth > 4 {
		return v1.Descriptor{}, invalid("its indexes are nested too deeply")
	}
	var others []string
	for _, manifest := range index.Manifests {
		if fits(manifest) {
			return manifest, nil
		}
		others = append(others, manifest.Platform.String())
	}
	return v1.Descriptor{}, wrongPlatform(strings.Join(others, ", "))
}

// fits accepts only the baseline variants, which every such processor runs.
func fits(manifest v1.Descriptor) bool {
	p := manifest.Platform
	return p == nil || p.Satisfies(platform()) && (p.Variant == "" || p.Variant == "v1" || p.Variant == "v8")
}

func explain(repo name.Repository, err error) error {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		switch answer.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return refusal.Forbidden.Errorf("registry_denied",
				"the registry denies access: check the name, and run `docker login %s` if the image is private (%w)", repo.RegistryStr(), err)
		case http.StatusNotFound:
			return refusal.NotFound.Errorf("image_not_found", "the registry does not have it (%w)", err)
		}
	}
	return refusal.Unavailable.Errorf("registry_unavailable", "cannot read from %s: %w", repo.RegistryStr(), err)
}

// tlsOnly keeps plain HTTP to this machine. The library would also fall back to
// it, credentials and all, for any private address.
type tlsOnly struct{ next http.RoundTripper }

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !isLoopback(request.URL.Hostname()) {
		return nil, fmt.Errorf("plain HTTP is for loopback registries only, not %s", request.URL.Host)
	}
	return t.next.RoundTrip(request)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
