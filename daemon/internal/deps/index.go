package deps

import (
	"context"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/redact"
	"skilld/daemon/internal/run"
	"skilld/internal/refusal"
)

// Micromamba and uv cannot be asked for their defaults. An installer that conda brought
// is not asked, since a package could have it name any host.
const (
	npmRegistry = "https://registry.npmjs.org/"
	condaForge  = "https://conda.anaconda.org/conda-forge"
	pyPI        = "https://pypi.org/simple/ https://files.pythonhosted.org"
)

// indexOf returns an installer's index, and then any other place that it keeps
// files at. Where the operator names none, the image's installer knows its own.
func (r *Resolver) indexOf(ctx context.Context, in installation) (places []*url.URL, err error) {
	settings, installer := in.caller.Snapshot.Config.Dependencies, in.manifest.Installer
	given, key, out := settings.PipIndex, "pip_index", ""
	ask := []string{"python3", "-I", "-c", `from pip._internal.models.index import PyPI as i; print(i.simple_url, "https://" + i.file_storage_domain)`}
	switch {
	case installer == manifest.NPM:
		given, key = settings.NPMRegistry, "npm_registry"
		ask = []string{"npm", "config", "get", "registry", "--no-update-notifier"}
		if in.on != nil {
			out = npmRegistry
		}
	case installer == manifest.Conda:
		given, out = settings.CondaChannel, condaForge
	case in.on != nil || in.usesUV():
		out = pyPI
	}
	if given != nil {
		return []*url.URL{given}, nil
	}
	if out == "" {
		out, err = r.Runner.Probe(ctx, run.Probe{Caller: in.caller, Base: in.base}, ask...)
	}
	for word := range strings.FieldsSeq(out) {
		if place, bad := url.Parse(word); bad == nil && place.Host != "" {
			places = append(places, place)
		}
	}
	if err != nil || len(places) == 0 {
		return nil, refusal.Unavailable.Errorf("prepare_failed",
			"%s in the image %s does not name its index (%v); install it there, or set dependencies.%s", installer, in.base.Image.Name, in.caller.Public(err), key)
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

// publicIndex returns the index's URL without credentials.
func (b *build) publicIndex() string {
	index := *b.index
	index.User = nil
	return index.String()
}

func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// secretsOf returns the forms in which an installer may print an index's credentials.
func secretsOf(index *url.URL) (secrets redact.Set) {
	if index.User == nil {
		return secrets
	}
	secret, ok := index.User.Password()
	if !ok {
		secret = index.User.Username()
	}
	return secrets.With(secret).With(basicAuth(index.User))
}
