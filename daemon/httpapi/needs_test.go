package httpapi_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"skilld/client"
)

func TestNeedsKeepToTheProfilesSkills(t *testing.T) {
	r := newRig(t, fmt.Sprintf(`version: 1
profiles:
  me: {uids: [%d], admin: true}
  narrow: {token_file: narrow.token, use: ["al*"]}
`, os.Getuid()), "narrow.token", "narrow-secret\n", "skills/custom/beta/scripts/a.py", "\nimport yaml\n")
	narrow := client.New(r.Socket, client.WithToken("narrow-secret"))
	defer narrow.Close()
	wantSkills := func(c *client.Client, name string, want ...string) {
		t.Helper()
		list, err := c.Needs(t.Context(), name)
		r.check(err)
		var got []string
		for _, skill := range list.Skills {
			got = append(got, skill.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("the needs of %q are those of %v, want %v", name, got, want)
		}
	}
	wantSkills(r.Client, "", "alpha", "beta")
	wantSkills(r.Client, "custom/beta", "beta")
	wantSkills(narrow, "", "alpha")
	_, err := narrow.Needs(t.Context(), "beta")
	r.wantCode(err, "skill_not_found")
	r.want(r.ask("GET", "/v1/needs/beta", ""), 200, `"pip":[{"name":"pyyaml","evidence":"scripts/a.py:2",`)

	// A disabled skill's files are closed to a daemon's callers.
	_, err = r.DisableSkill(t.Context(), "alpha")
	r.check(err)
	r.want(r.ask("GET", "/v1/needs/alpha", ""), 403, "skill_disabled")
	r.want(r.ask("GET", "/v1/needs", "", "Authorization", "Bearer narrow-secret"), 200, `{"skills":[]}`)
}
