package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/docker/go-units"
	"gopkg.in/yaml.v3"

	"skilld/daemon/internal/proxy"
	"skilld/internal/yamlfile"
)

// MaxSecretSize is the limit on one secret, in bytes.
const MaxSecretSize = 32 << 10

// NoProxy is the value of `upstream_proxy` that overrules the environment.
const NoProxy = "none"

// Network is what a sandbox may reach.
type Network struct {
	Allow  []proxy.Grant
	CAFile string // empty for the image's own authorities
	Ask    bool   // an approver decides on the hosts that Allow lacks
}

// Any reports whether some host can be reached.
func (n Network) Any() bool { return len(n.Allow) > 0 || n.Ask }

// Secret is a variable of a script, and where its value is kept: one of Env and File.
type Secret struct {
	Name, Env, File string
	// Hosts, if there are any, are the only ones to get the value. The sandbox has a placeholder.
	Hosts     []proxy.Grant
	PlainHTTP bool
	Position
}

// Injected reports whether the value stays out of the sandbox.
func (s Secret) Injected() bool { return len(s.Hosts) > 0 }

// injected returns the secrets that any code may use, since it cannot read them.
func injected(secrets []Secret) []Secret {
	return slices.DeleteFunc(slices.Clone(secrets), func(s Secret) bool { return !s.Injected() })
}

// Value reads the secret as it is now. Its errors hold none of it.
func (s Secret) Value() (string, error) {
	value := os.Getenv(s.Env)
	if s.File != "" {
		content, err := ReadText(s.File, MaxSecretSize)
		if err != nil {
			return "", fmt.Errorf("its file cannot be read: %w", err)
		}
		value = strings.TrimSpace(content)
	}
	if s.Injected() {
		value = strings.TrimSpace(value) // as a header's is
	}
	switch {
	case value == "" && s.File == "":
		return "", errors.New("the daemon's variable for it is not set, or is empty")
	case value == "":
		return "", errors.New("its file is empty")
	case len(value) > MaxSecretSize:
		return "", fmt.Errorf("it is larger than %s", units.BytesSize(MaxSecretSize))
	case s.File != "" && strings.ContainsAny(value, "\x00\ufffd"):
		return "", errors.New("its file is not text; keep a binary key in base64")
	case s.Injected() && strings.ContainsFunc(value, unicode.IsControl):
		return "", errors.New("it has a line break or another control character, which no header can carry; take out its hosts, or correct it")
	}
	return value, nil
}

// Secrets returns every secret that the file grants, to any skill.
func (c *Config) Secrets() (all []Secret) {
	for _, entry := range c.skillEntries() {
		all = append(all, entry.Secrets...)
	}
	return all
}

// CAFiles returns the host paths of all `ca_file` keys.
func (c *Config) CAFiles() []string {
	files := []string{c.Dependencies.Network.CAFile}
	for _, network := range c.networks() {
		files = append(files, network.CAFile)
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// GrantsNetwork reports whether any run could have a network.
func (c *Config) GrantsNetwork() bool {
	return slices.ContainsFunc(c.networks(), (*Network).Any)
}

// networks returns those of all levels.
func (c *Config) networks() []*Network {
	all := []*Network{c.global.Network}
	for _, name := range c.Profiles() {
		all = append(all, c.profiles[name].Network)
	}
	for _, entry := range c.skillEntries() {
		all = append(all, entry.Network)
	}
	return slices.DeleteFunc(all, func(n *Network) bool { return n == nil })
}

func (c *Config) skillEntries() (entries []skillEntry) {
	for _, key := range c.SkillKeys() {
		in := c.global
		if key.Profile != "" {
			in = c.profiles[key.Profile].scope
		}
		entries = append(entries, in.skills[key.Key])
	}
	return entries
}

// skillFields are the keys of an entry of `skills`.
func (d *decoder) skillFields(l *Layer) fields {
	known := d.layerFields(l)
	known["secrets"] = func(v value) { l.Secrets = d.secrets(v) }
	return known
}

// network reads that of a run, which must say what it grants.
func (d *decoder) network(v value) *Network {
	n, required := &Network{}, []string{"allow"}
	if slices.ContainsFunc(yamlfile.Unalias(v.node).Content, func(key *yaml.Node) bool { return key.Value == "ask" }) {
		required = nil
	}
	known := d.networkFields(n)
	known["ask"] = func(v value) { n.Ask = d.boolean(v) }
	d.fields(v, known, required...)
	return n
}

func (d *decoder) networkFields(n *Network) fields {
	return fields{
		"ca_file": func(v value) { n.CAFile = d.hostPath(v) },
		"allow":   func(v value) { n.Allow = d.grants(v, `["api.example.com:443", "*.example.org"] or []`) },
	}
}

func (d *decoder) grants(v value, example string) (grants []proxy.Grant) {
	for _, item := range d.list(v, example) {
		text := strings.TrimSpace(d.scalar(item, "a host and port"))
		if host, _, _ := strings.Cut(text, ":"); strings.EqualFold(host, "localhost") {
			d.fail(item, "localhost is the sandbox itself; for this machine write 127.0.0.1 and the port")
		} else if grant, err := proxy.ParseGrant(text); err == nil {
			grants = append(grants, grant)
		} else if text != "" {
			d.fail(item, "%v", err)
		}
	}
	return grants
}

// secretHosts refuses an empty list, which would put the value into the sandbox.
func (d *decoder) secretHosts(v value) []proxy.Grant {
	known := len(d.problems)
	hosts := d.grants(v, `["api.example.com:443"]`)
	if len(hosts) == 0 && len(d.problems) == known {
		d.fail(v, `name the hosts that get the secret, like ["api.example.com:443"]; without this key the script itself gets it`)
	} else if slices.ContainsFunc(hosts, proxy.Grant.Broad) {
		d.fail(v, "a secret cannot go to any host or any port; name them, like api.example.com:443 or *.example.com:443")
	}
	return hosts
}

// secrets never repeats a value, which may be a secret pasted by mistake. The
// result is not nil.
func (d *decoder) secrets(v value) []Secret {
	secrets := []Secret{}
	entries, _ := d.entries(v)
	for _, e := range entries {
		s := Secret{Name: e.name, Position: d.at(e.key)}
		if yamlfile.Unalias(e.value.node).Value != "" {
			d.fail(e.value, "a secret is not written here; say where it is kept, as {env: NAME} or {file: PATH}")
			continue
		}
		ok := d.fields(e.value, fields{
			"env":        func(v value) { s.Env = strings.TrimSpace(d.scalar(v, "a variable's name")) },
			"file":       func(v value) { s.File = d.hostPath(v) },
			"hosts":      func(v value) { s.Hosts = d.secretHosts(v) },
			"plain_http": func(v value) { s.PlainHTTP = d.boolean(v) },
		})
		switch {
		case !ok:
		case (s.Env == "") == (s.File == ""):
			d.fail(e.value, "give one of env and file")
		case strings.ContainsAny(s.Env, "$= "):
			d.fail(e.value, "env takes a variable's bare name, with no $, = or space")
		case s.PlainHTTP && !s.Injected():
			d.fail(e.value, "plain_http is for a secret with hosts")
		}
		secrets = append(secrets, s)
	}
	slices.SortFunc(secrets, func(a, b Secret) int { return strings.Compare(a.Name, b.Name) })
	return secrets
}

func (d *decoder) upstreamProxy(v value) string {
	if strings.EqualFold(yamlfile.Unalias(v.node).Value, NoProxy) {
		return NoProxy
	}
	return d.url(v, "http://proxy.example.com:3128, or none").String()
}

// HoldsPassword reports whether a URL in the file has credentials.
func (c *Config) HoldsPassword() bool {
	has := func(index *url.URL) bool { return index != nil && index.User != nil }
	return strings.Contains(c.UpstreamProxy, "@") || has(c.Dependencies.PipIndex) || has(c.Dependencies.NPMRegistry) || has(c.Dependencies.CondaChannel)
}
