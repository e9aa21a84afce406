package grants

import (
	"testing"

	"skilld/sandbox"
)

func TestJavaIsToldItsLimitsOnlyWithoutACgroup(t *testing.T) {
	for _, c := range []struct {
		image     []string
		hasCgroup bool
		want      string
	}{
		{hasCgroup: true},
		{want: "-XX:ErgoHeapSizeLimit=268435456 -XX:ActiveProcessorCount=1"},
		{image: []string{"JAVA_TOOL_OPTIONS=-Xmx1g"}, want: "-Xmx1g"},
	} {
		env := NewEnv(c.image)
		env.SizeRuntimes(sandbox.Limits{CPUs: 0.25, Memory: 1 << 30}, c.hasCgroup)
		if got := env["JAVA_TOOL_OPTIONS"]; got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
