package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestListen(t *testing.T) {
	dir := inFolder(t, map[string]string{"a.token": "sixteen-characters"})
	const profile = "profiles: {a: {token_file: a.token}}\n"
	equal(t, "the default", load(t, profile).Listen, Listen{})
	for text, want := range map[string]Listen{
		`{address: LocalHost:80}`: {Address: "127.0.0.1:80"},
		`{address: "[::1]:80", hosts: [A.test.], origins: ["HTTPS://A.test:443/", "http://a.test:8080"]}`: {
			Address: "[::1]:80", Hosts: []string{"a.test"}, Origins: []string{"https://a.test", "http://a.test:8080"},
		},
		`{address: ":443", tls_cert: c, tls_key: k}`: {Address: ":443", TLSCert: filepath.Join(dir, "c"), TLSKey: filepath.Join(dir, "k")},
	} {
		equal(t, text, load(t, profile+"listen: "+text).Listen, want)
	}
	for text, cause := range map[string]string{
		`{address: 0.0.0.0:80}`:                                  "not loopback",
		`{address: ":80"}`:                                       "not loopback",
		`{address: "[::]:80"}`:                                   "not loopback",
		`{address: a.test:80}`:                                   "not an IP address",
		`{address: 8080}`:                                        "not an IP address",
		`{address: 127.0.0.1:65536}`:                             "not an IP address",
		`{address: 127.0.0.1:80, tls_key: k}`:                    "both",
		`{address: 127.0.0.1:80, origins: ["*"]}`:                "not an origin",
		`{address: 127.0.0.1:80, origins: ["https://a.test/x"]}`: "not an origin",
		`{address: 127.0.0.1:80, hosts: ["a.test:80"]}`:          "not a host name",
		`{hosts: []}`:                                            "address is missing",
	} {
		write(t, "c.yaml", profile+"listen: "+text)
		if _, err := Load("c.yaml"); err == nil || !strings.Contains(err.Error(), "c.yaml:2: listen") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", text, err, cause)
		}
	}
}
