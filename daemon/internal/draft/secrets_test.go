package draft

import (
	"testing"

	"skilld/client"
	"skilld/daemon/internal/draft/yamledit"
)

func TestAKeyIsSuggestedForTheHostsThatItIsNamedAfter(t *testing.T) {
	hosts := []client.Requirement{{Name: "api.openai.com:443"}, {Name: "api.example.com:443"}, {Name: "*.example.org:443"}, {Name: "10.0.0.5:443"}}
	for variable, want := range map[string]string{
		"OPENAI_API_KEY": `["api.openai.com:443"]`,
		"API_TOKEN":      `["api.openai.com:443", "api.example.com:443"]`,
	} {
		if got := yamledit.Flow(hostsFor(variable, hosts)...); got != want {
			t.Errorf("%s is for %s, want %s", variable, got, want)
		}
	}
}
