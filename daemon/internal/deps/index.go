package deps

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/internal/refusal"
)

// indexOf returns an installer's index, and then any other place that it keeps
// files at. Where the operator names none, the image's installer knows its own.
func (r *Resolver) indexOf(ctx context.Context, c *resolve.Caller, base *provision.Base, installer string) (places []*url.URL, err error) {
	given, key := c.Snapshot.Config.Dependencies.PipIndex, "pip_index"
	ask := []string{"python3", "-I", "-c", `from pip._internal.models.index import PyPI as i; print(i.simple_url, "https://" + i.file_storage_domain)`}
	if installer == manifest.NPM {
		given, key = c.Snapshot.Config.Dependencies.NPMRegistry, "npm_registry"
		ask = []string{"npm", "config", "get", "registry", "--no-update-notifier"}
	}
	if given != nil {
		return []*url.URL{given}, nil
	}
	out, err := r.Runner.Probe(ctx, run.Probe{Caller: c, Base: base}, ask...)
	for word := range strings.FieldsSeq(out) {
		if place, bad := url.Parse(word); bad == nil && place.Host != "" {
			places = append(places, place)
		}
	}
	if err != nil || len(places) == 0 {
		return nil, refusal.Unavailable.Errorf("prepare_failed",
			"%s in the image %s does not name its index (%v); install it there, or set dependencies.%s", installer, base.Image.Name, c.Public(err), key)
	}
	return places, nil
}

func indexNetwork(places []*url.URL, more config.Network, upstream string) (*grants.Network, error) {
	more.Allow = slices.Clone(more.Allow)
	for _, place := range places {
		grant, err := proxy.GrantOf(place)
		if err != nil {
			return nil, err
		}
		more.Allow = append(more.Allow, grant)
	}
	return grants.NewNetwork(more, upstream)
}
