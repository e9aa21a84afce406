package config

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestGrantsOverTheLevels(t *testing.T) {
	file := filepath.Join(t.TempDir(), "skilld.yaml")
	err := os.WriteFile(file, []byte(`
packages: {pip: [a]}
skills:
  api: {network: {allow: [API.test]}, secrets: {K: {env: K}}, packages: {pip: [b]}}
profiles:
  offline: {skills: {api: {network: {allow: []}, secrets: {}}}}
  pinned: {skills: {public/api: {network: {allow: ["b.test:1"]}, secrets: {L: {env: L}}}}}
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Load(file)
	if err != nil {
		t.Fatal(err)
	}
	hashes := map[string]bool{}
	for who, want := range map[[3]string]string{
		{"default", "", ""}:              "[] 0 [a] false",
		{"default", "api", "public/api"}: "[api.test] 1 [a b] true",
		{"offline", "api", "public/api"}: "[] 0 [a b] false",
		{"pinned", "api", "public/api"}:  "[b.test:1] 1 [a b] false",
	} {
		s := c.Resolve(who[0], who[1], who[2])
		if got := fmt.Sprint(s.Network.Allow, len(s.Secrets), s.Packages.Pip, s.GrantedByName()); got != want || hashes[s.Hash()] {
			t.Errorf("%v: got %s, want %s and a hash of its own", who, got, want)
		}
		hashes[s.Hash()] = true
	}
}
