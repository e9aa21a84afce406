package config

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"skilld/daemon/internal/manifest"
	"skilld/policy"
)

// Packages are what the operator adds to those that a skill names.
type Packages struct{ Pip, NPM, Conda []string }

func (p Packages) count() int { return len(p.Pip) + len(p.NPM) + len(p.Conda) }

func (p Packages) with(more Packages) Packages {
	return Packages{Pip: slices.Concat(p.Pip, more.Pip), NPM: slices.Concat(p.NPM, more.NPM), Conda: slices.Concat(p.Conda, more.Conda)}
}

// Dependencies says when and from where packages are installed.
type Dependencies struct {
	OnFirstUse   bool
	PipIndex     *url.URL // nil for the installer's own
	NPMRegistry  *url.URL
	CondaChannel *url.URL // nil for conda-forge
	NoUV         bool
	// Network is what an installer may reach besides its index.
	Network Network
	Limits  policy.Limits
}

func defaultDependencies() Dependencies {
	limits := policy.DefaultLimits()
	limits.Timeout, limits.Memory, limits.CPUs, limits.PIDs, limits.Disk = 15*time.Minute, 4*units.GiB, 2, 512, 16*units.GiB
	return Dependencies{Limits: limits}
}

func (d *decoder) packages(v value) (p Packages) {
	list := func(into *[]string, example string, check func(string) error) func(value) {
		return func(v value) {
			for _, item := range d.list(v, example) {
				text := strings.TrimSpace(d.scalar(item, "a package"))
				if err := check(text); err != nil && text != "" {
					d.fail(item, "%v", err)
				}
				*into = append(*into, text)
			}
		}
	}
	d.fields(v, fields{
		"pip":   orNull(list(&p.Pip, `["requests", "pandas>=2"]`, manifest.CheckPip)),
		"npm":   orNull(list(&p.NPM, `["tsx", "sharp@^0.34"]`, manifest.CheckNPM)),
		"conda": orNull(list(&p.Conda, `["ffmpeg", "pandas>=2"]`, manifest.CheckConda)),
	})
	return p
}

func (d *decoder) dependencies(v value, into *Dependencies) {
	known := d.networkFields(&into.Network)
	maps.Copy(known, fields{
		"prepare":       func(v value) { into.OnFirstUse = d.oneOf(v, "manual", "on_first_use") == "on_first_use" },
		"pip_index":     func(v value) { into.PipIndex = d.index(v, "https://pypi.example.com/simple/") },
		"npm_registry":  func(v value) { into.NPMRegistry = d.index(v, "https://npm.example.com/") },
		"conda_channel": func(v value) { into.CondaChannel = d.index(v, "https://conda.example.com/conda-forge") },
		"uv":            func(v value) { into.NoUV = !d.boolean(v) },
		"limits":        func(v value) { into.Limits = into.Limits.Override(d.limits(v)) },
	})
	d.fields(v, known)
}

func (d *decoder) index(v value, example string) *url.URL {
	u := d.url(v, example)
	if strings.EqualFold(u.Hostname(), "localhost") {
		d.fail(v, "localhost is the installer's own sandbox; for this machine write 127.0.0.1")
	}
	return u
}
