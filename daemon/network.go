package daemon

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/redact"
	"skilld/daemon/internal/support"
	"skilld/internal/refusal"
	"skilld/sandbox"
)

// connectOperation is the operation of a denial by the proxy.
const connectOperation = "connect"

// network is the way out of one sandbox. A nil one is no way out.
type network struct {
	allow       []proxy.Grant
	authorities []byte // PEM; nil for the image's own
}

func newNetwork(granted config.Network) (*network, error) {
	if len(granted.Allow) == 0 {
		return nil, nil
	}
	n := &network{allow: granted.Allow}
	if granted.CAFile == "" {
		return n, nil
	}
	var err error
	if n.authorities, err = readCertificates(granted.CAFile); err != nil {
		return nil, hostError{refusal.Invalid.Errorf("invalid_config", "ca_file %s: %w", granted.CAFile, err)}
	}
	return n, nil
}

// readCertificates leaves out all else in a PEM file, such as a private key.
func readCertificates(file string) (certificates []byte, err error) {
	content, err := config.ReadText(file, 4<<20)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode([]byte(content)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates == nil {
		return nil, errors.New("it holds no certificate in PEM form")
	}
	return certificates, nil
}

// attach adds to a sandbox that is being prepared.
func (n *network) attach(s *Service, p *prepared) error {
	if !p.features.Proxy {
		return refusal.Unavailable.Errorf("network_unavailable", "the %s backend cannot give a sandbox the proxy that a grant of network needs", p.backend)
	}
	address := fmt.Sprintf("http://127.0.0.1:%d", sandbox.ProxyPort)
	// A script's own servers are reached directly, unless the address is also granted.
	direct := "localhost,127.0.0.1,::1"
	if slices.ContainsFunc(n.allow, proxy.Grant.Loopback) {
		direct = "localhost"
	}
	for name, value := range map[string]string{"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": direct} {
		p.env[name], p.env[strings.ToLower(name)] = value, value
	}
	p.env["NODE_USE_ENV_PROXY"] = "1"
	p.env.prepend("NODE_OPTIONS", " ", "--require="+support.NodePreload)
	if n.authorities != nil {
		for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"} {
			p.env[name] = support.Authorities
		}
	}
	return s.addSupport(p, n.authorities)
}

// serve gives a process its proxy, and returns what closes that. Each new
// destination is recorded in a copy of record before it is used.
func (s *Session) serve(n *network, process *sandbox.Process, record audit.Record, secrets redact.Set) (finish func() proxy.Report) {
	if n == nil {
		return func() proxy.Report { return proxy.Report{} }
	}
	conceal := func(host string) string { return secrets.Lower().String(secrets.String(host)) }
	options := proxy.Options{Allow: n.allow, Connections: sandbox.ProxyConnections, Upstream: s.upstream()}
	options.OnConnect = func(c proxy.Connection) error {
		return s.service.audit.Append(audit.Record{
			Event: audit.Connect, RunID: record.RunID, Caller: record.Caller, Skill: record.Skill, Workspace: record.Workspace,
			Connections: []audit.Connection{{Target: conceal(c.Target), Address: c.Address}},
		})
	}
	if n.authorities != nil {
		options.Roots = x509.NewCertPool()
		options.Roots.AppendCertsFromPEM(n.authorities)
	}
	p := proxy.New(options)
	process.Proxy = p.Serve
	return func() proxy.Report {
		report := p.Close()
		for i, c := range report.Connections {
			report.Connections[i].Target = conceal(c.Target)
		}
		for _, notes := range [][]proxy.Note{report.Denials, report.Failures} {
			for i, note := range notes {
				notes[i].Target = conceal(note.Target)
			}
		}
		return report
	}
}

func (g *generation) upstream() func(*url.URL) (*url.URL, error) {
	settings := httpproxy.FromEnvironment()
	switch g.cfg.UpstreamProxy {
	case "":
	case config.NoProxy:
		return nil
	default:
		settings.HTTPProxy, settings.HTTPSProxy = g.cfg.UpstreamProxy, g.cfg.UpstreamProxy
	}
	return settings.ProxyFunc()
}

func connections(report proxy.Report) (list []audit.Connection) {
	for _, c := range report.Connections {
		list = append(list, audit.Connection(c))
	}
	return list
}
