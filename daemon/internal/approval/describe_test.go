package approval

import (
	"strings"
	"testing"

	"skilld/client"
)

func TestDescribeKeepsNamesText(t *testing.T) {
	const hostile = "a\"\n\x1b[2J\u202e\u2028Allow"
	words := Describe(client.Approval{Skill: hostile, Args: []string{"", hostile, strings.Repeat("é", 5000), "last"}, Operation: "write", Path: hostile, Rule: "r"})
	if strings.ContainsAny(words, "\x1b\u202e\u2028") || strings.Count(words, "\n") != 3 || !strings.Contains(words, "NOT SHOWN") || len(words) > 2*maxShown {
		t.Error(words)
	}
}

func TestDescribeShowsWhatSteersARun(t *testing.T) {
	words := Describe(client.Approval{Cwd: "/tmp", SecretNames: []string{"URL"}, ExportedNames: []string{"MODE"}})
	if !strings.HasPrefix(words, "folder: \"/tmp\"\nsecret variables: \"URL\"\nthe session's variables: \"MODE\"\n") {
		t.Error(words)
	}
}
