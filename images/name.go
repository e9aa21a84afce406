package images

import (
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"skilld/internal/refusal"
)

// parseName reads an image's name as Docker does.
func parseName(text string) (name.Reference, error) {
	if text == HostName {
		return nil, refusal.Invalid.Errorf("invalid_image_name", "%q is made of the host's programs, and is not a stored image", text)
	}
	ref, err := name.ParseReference(text)
	if err != nil || strings.HasPrefix(text, "-") || len(text) > 512 {
		return nil, refusal.Invalid.Errorf("invalid_image_name",
			"%.200q is no image name: write [REGISTRY/]NAME[:TAG][@sha256:DIGEST], with NAME in lower case", text)
	}
	return ref, nil
}

// familiar returns the shortest name that means ref, with its tag.
func familiar(ref name.Reference) string {
	for _, prefix := range []string{name.DefaultRegistry + "/library/", name.DefaultRegistry + "/"} {
		short := strings.TrimPrefix(ref.Name(), prefix)
		if other, err := name.ParseReference(short); err == nil && short != ref.Name() && other.Name() == ref.Name() {
			return short
		}
	}
	return ref.Name()
}
