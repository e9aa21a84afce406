package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"skilld/internal/refusal"
	"skilld/policy"
)

const levels = `
image: global
commands: true
limits: {timeout: 10s, pids: 10}
mounts: [{host_path: /global, container_path: /m}, {host_path: /global, container_path: /z}]
permissions: [{operations: [read], paths: [/global]}]
skills:
  pdf:
    image: skill
    limits: {timeout: 50s, pids: 50, cpus: 0.5, memory: 4GiB}
    mounts: [{host_path: /skill, container_path: /m}]
    permissions: [{operations: [read], paths: [/skill]}]
  custom/pdf:
    image: folder
    permissions: [{operations: [read], paths: [/folder]}]
profiles:
  p:
    image: profile
    commands: false
    scripts: []
    limits: {timeout: 20s, cpus: 2}
    mounts: [{host_path: /profile, container_path: /m}, {host_path: /profile, container_path: /a}]
    permissions: [{operations: [read], paths: [/profile]}]
  q:
    limits: {timeout: 20s}
    skills:
      pdf:
        image: both
        limits: {timeout: 90s}
        mounts: [{host_path: /both, container_path: /m}]
        permissions: [{operations: [read], paths: [/both]}]
`

func summary(s Settings) string {
	parts := []string{fmt.Sprint(s.Image, " ", s.Commands, " ", s.Scripts, " ", s.Limits.Timeout, " ", s.Limits.PIDs, " ", s.Limits.CPUs)}
	for _, m := range s.Mounts {
		parts = append(parts, m.HostPath+":"+m.ContainerPath)
	}
	for _, r := range s.Permissions {
		parts = append(parts, r.Paths...)
	}
	return strings.Join(parts, " ")
}

func TestResolve(t *testing.T) {
	inFolder(t, nil)
	c := load(t, levels)
	for _, test := range []struct{ profile, name, folder, want string }{
		{"default", "", "", "global true [scripts/**] 10s 10 1 /global:/m /global:/z /global"},
		{"default", "pdf", "public/pdf", "skill true [scripts/**] 50s 50 0.5 /skill:/m /global:/z /skill /global"},
		{"default", "pdf", "custom/pdf", "folder true [scripts/**] 50s 50 0.5 /skill:/m /global:/z /folder /skill /global"},
		{"default", "custom/pdf", "public/impostor", "global true [scripts/**] 10s 10 1 /global:/m /global:/z /global"},
		{"p", "x", "public/x", "profile false [] 20s 10 2 /profile:/a /profile:/m /global:/z /profile /global"},
		{"p", "pdf", "public/pdf", "skill false [] 20s 50 0.5 /profile:/a /skill:/m /global:/z /skill /profile /global"},
		{"q", "pdf", "custom/pdf", "both true [scripts/**] 1m30s 50 0.5 /both:/m /global:/z /both /folder /skill /global"},
		{"nobody", "pdf", "public/pdf", "host false [] 2m0s 256 1"},
	} {
		// Twice, since resolving must leave the configuration as it was.
		for range 2 {
			equal(t, fmt.Sprint(test), summary(c.Resolve(test.profile, test.name, test.folder)), test.want)
		}
	}
	c.Overrides = Layer{Image: "flag", Limits: policy.Limits{Timeout: time.Hour}}
	equal(t, "overrides", summary(c.Resolve("p", "pdf", "public/pdf")),
		"flag false [] 1h0m0s 50 0.5 /profile:/a /skill:/m /global:/z /skill /profile /global")
}

// A limit that is added to the policy package must be capped and hashed too.
func TestEveryLimitIsCappedAndHashed(t *testing.T) {
	for field := range reflect.TypeFor[policy.Limits]().Fields() {
		var ceiling policy.Limits
		f := reflect.ValueOf(&ceiling).Elem().FieldByIndex(field.Index)
		if f.CanInt() {
			f.SetInt(1)
		} else {
			f.SetFloat(0.5)
		}
		got := capped(policy.DefaultLimits(), ceiling)
		equal(t, field.Name, got, policy.DefaultLimits().Override(ceiling))
		if (Settings{Limits: got}).Hash() == (Settings{Limits: policy.DefaultLimits()}).Hash() {
			t.Errorf("%s is not hashed", field.Name)
		}
	}
}

func TestHash(t *testing.T) {
	inFolder(t, nil)
	hash := func(content string) string { return load(t, content).Resolve("default", "", "").Hash() }
	// Records of earlier releases hold this.
	equal(t, "the defaults' hash", hash("version: 1"), "sha256:25f6d8f6bf0ba3b3e3bebab86a3441c4c9fbafce6fb5ab91a1dad6951ad8d2e2")
	equal(t, "with lines moved", hash("\n\n# note"+levels), hash(levels))
	seen := map[string]string{}
	for _, content := range []string{
		"version: 1", "image: a", "scripts: []", "scripts: [a, b]", "scripts: [a b]", "commands: true",
		"mounts: [{host_path: /a, container_path: /a}]",
		"mounts: [{host_path: /b, container_path: /a}]",
		"mounts: [{host_path: /a, container_path: /b}]",
		"mounts: [{host_path: /a, container_path: /a, read_only: false}]",
		"permissions: [{operations: [read], paths: [/a]}]",
		"permissions: [{operations: [write], paths: [/a]}]",
		"permissions: [{operations: [read], paths: [/b]}]",
		"permissions: [{operations: [read], paths: [/a], mode: deny}]",
	} {
		h := hash(content)
		if other, taken := seen[h]; taken {
			t.Errorf("%q and %q have one hash", content, other)
		}
		seen[h] = content
	}
}

func TestIdentify(t *testing.T) {
	inFolder(t, map[string]string{"a.token": "token-a\n", "b.token": "token-b"})
	c := load(t, "profiles: {a: {uids: [0, 7], token_file: a.token}, b: {token_file: b.token}, c: {uids: [9]}}")
	for _, test := range []struct {
		uid         uint32
		hasUID      bool
		token, want string
	}{
		{7, true, "", "a"},
		{0, true, "", "a"},
		{9, true, "", "c"},
		{7, true, "token-b", "b"},
		{0, false, "token-a", "a"},
		{7, true, "token-", "invalid_token"},
		{7, true, " ", "invalid_token"},
		{8, true, "", "unknown_caller"},
		{0, false, "", "unknown_caller"},
	} {
		got, err := c.Identify(test.uid, test.hasUID, test.token)
		if class, code := refusal.Of(err); class == refusal.Unauthenticated {
			got += code
		}
		equal(t, fmt.Sprint(test), got, test.want)
	}
	if dump := fmt.Sprintf("%+v", *c.profiles["a"]); strings.Contains(dump, "token-a") {
		t.Errorf("the token is kept: %s", dump)
	}
	if got, err := Default().Identify(8, true, "any"); got != DefaultProfile || err != nil {
		t.Errorf("without profiles: %q, %v", got, err)
	}
}

func TestUses(t *testing.T) {
	inFolder(t, nil)
	c := load(t, `profiles: {all: {}, none: {use: []}, some: {use: ["ticket-*", "custom/*", "team/**"]}}`)
	for _, test := range []struct {
		profile, name, folder string
		want                  bool
	}{
		{"all", "pdf", "public/pdf", true},
		{"default", "pdf", "public/pdf", true},
		{"none", "pdf", "public/pdf", false},
		{"nobody", "pdf", "public/pdf", false},
		{"some", "pdf", "public/pdf", false},
		{"some", "ticket-new", "public/t", true},
		{"some", "pdf", "custom/pdf", true},
		{"some", "pdf", "custom/office/pdf", false},
		{"some", "pdf", "team/office/pdf", true},
		{"some", "custom/pdf", "public/impostor", false},
		{"some", "team", "public/impostor", false},
	} {
		equal(t, fmt.Sprint(test), c.Uses(test.profile, test.name, test.folder), test.want)
	}
}
