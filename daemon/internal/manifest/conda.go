package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// CondaSpecs is the file of a [Conda] manifest, with one package on each line.
const CondaSpecs = "specs.txt"

// condaSpec matches a name, then any versions, then any build. Conda's own syntax
// also takes channels, URLs and paths, which only the operator's channel may decide.
var condaSpec = sync.OnceValue(func() *regexp.Regexp {
	const bound = `(?:[=!<>~]=|[=<>])[0-9a-z*][0-9a-z.*_+!]*`
	return regexp.MustCompile(`^[a-z0-9_][a-z0-9_.+-]*(?:` + bound + `(?:[,|]` + bound + `)*(?:=[0-9a-z.*_+]+)?)?$`)
})

// CheckConda refuses what is not a package's name with an optional version.
func CheckConda(spec string) error {
	plain := plainConda(spec)
	switch {
	case strings.Contains(spec, "::"):
		return fmt.Errorf("%.80q names a channel; leave that out, and set dependencies.conda_channel", spec)
	case strings.HasSuffix(plain, ".conda") || strings.HasSuffix(plain, ".tar.bz2"):
		return fmt.Errorf("%.80q is a file; only packages of the channel are prepared", spec)
	case len(spec) > 200 || !condaSpec().MatchString(plain):
		return fmt.Errorf("%.80q is not a conda package such as ffmpeg, python=3.12 or pandas>=2", spec)
	}
	return nil
}

var spacedOperator = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(` *([=!<>~,|]+) *`) })

func plainConda(spec string) string {
	if strings.Contains(spec, " ") {
		spec = spacedOperator().ReplaceAllString(spec, "$1")
	}
	return strings.ToLower(spec)
}

// WithConda puts a manifest for the operator's conda packages, if there are any,
// before the others, which are then installed [Manifest.On] it.
func WithConda(others []*Manifest, given []string) []*Manifest {
	if len(given) == 0 {
		return others
	}
	var lines []string
	for _, spec := range given {
		lines = append(lines, plainConda(spec))
	}
	slices.Sort(lines)
	content := strings.Join(slices.Compact(lines), "\n") + "\n"
	conda := &Manifest{Installer: Conda, From: []string{operator}, Files: map[string][]byte{CondaSpecs: []byte(content)}}
	for _, m := range others {
		m.On = conda
	}
	return append([]*Manifest{conda}, others...)
}
