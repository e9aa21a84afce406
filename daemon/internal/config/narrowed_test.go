package config

import (
	"math/rand/v2"
	"slices"
	"testing"

	"skilld/policy"
)

func TestNarrowedIsNowhereLaxerThanEitherList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	modes, patterns := []policy.Mode{policy.Allow, policy.Interrupt, policy.Deny}, []string{"/**", "/a/**", "/a/b", "/*/b", "/c"}
	list := func() (rules []policy.Rule) {
		for range random.IntN(4) {
			rules = append(rules, policy.Rule{Operations: []policy.Operation{policy.Read}, Paths: []string{patterns[random.IntN(5)]}, Mode: modes[random.IntN(3)]})
		}
		return rules
	}
	strictness := func(list []policy.Rule, path string) int {
		rules, _ := policy.Compile(list)
		if by := rules.Decide(policy.Read, path).By.Rule; by != nil {
			return slices.Index(modes, by.Mode)
		}
		return 0
	}
	for range 500 {
		caller, skill := list(), list()
		both := narrowed(caller, skill)
		for _, path := range []string{"/a", "/a/b", "/c", "/c/b", "/d"} {
			if strictness(both, path) < max(strictness(caller, path), strictness(skill, path)) {
				t.Fatalf("%s: %v and %v give %v", path, caller, skill, both)
			}
		}
	}
}
