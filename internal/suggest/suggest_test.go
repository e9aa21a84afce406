package suggest

import (
	"strings"
	"testing"
)

func TestDidYouMean(t *testing.T) {
	known := []string{"timeout", "memory", "csv-summary", "csv-merge", "memory"}
	for name, want := range map[string]string{
		"timout":                 "; did you mean timeout?",
		"MEMORY":                 "; did you mean memory?",
		"csv":                    "; did you mean csv-merge or csv-summary?",
		"unrelated":              "",
		"":                       "",
		strings.Repeat("m", 999): "",
	} {
		if got := DidYouMean(name, known); got != want {
			t.Errorf("DidYouMean(%q) = %q, want %q", name, got, want)
		}
	}
}
