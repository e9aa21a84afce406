package manifest

import (
	"strings"
	"testing"
)

func TestCheckConda(t *testing.T) {
	for _, spec := range []string{"ffmpeg", "Pillow", "_openmp_mutex", "ruamel.yaml", "python=3.12", "numpy >= 2, <3", "a==1|==2", "libblas=*=*openblas", "x264=1!164.*"} {
		if err := CheckConda(spec); err != nil {
			t.Error(err)
		}
	}
	for spec, want := range map[string]string{
		"evil::numpy": "names a channel", "a-1-0.conda": "is a file", "a-1-0.TAR.BZ2": "is a file",
		"numpy[channel=evil]": "", "https://example.com/a": "", "-cevil": "", "a -c evil": "", "a\n@EXPLICIT": "", "a\n": "", "./a": "", "evil/a": "",
		"@EXPLICIT": "", "#a": "", "a b": "", "a>=": "", "*": "", "$HOME": "", strings.Repeat("a", 201): "",
	} {
		if err := CheckConda(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", spec, err, want)
		}
	}
}

func TestCondaSpecsThatMeanTheSameShareASet(t *testing.T) {
	a, b := WithConda(nil, []string{"Pandas >= 2", "ffmpeg", "ffmpeg"}), WithConda(nil, []string{"ffmpeg", "pandas>=2"})
	if a[0].Hash() != b[0].Hash() {
		t.Errorf("%q and %q differ", a[0].Files, b[0].Files)
	}
}
