package grants

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"skilld/daemon/internal/castore"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/inject"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/support"
	"skilld/internal/refusal"
	"skilld/sandbox"
)

// Network is the hosts that one run may reach, through a proxy of its own.
type Network struct {
	// Authorities are the certificates to trust, as PEM. Nil leaves the image's own.
	Authorities []byte

	allow    []proxy.Grant
	asks     bool
	upstream string
	approve  func(ctx context.Context, target string) error
}

// NewNetwork returns nil when no host is granted. Upstream is the key upstream_proxy.
func NewNetwork(granted config.Network, upstream string) (*Network, error) {
	if !granted.Any() {
		return nil, nil
	}
	authorities, err := readCertificates(granted.CAFile)
	if err != nil {
		return nil, refusal.HostError{Err: refusal.Invalid.Errorf("invalid_config", "ca_file %s: %w", granted.CAFile, err)}
	}
	return &Network{Authorities: authorities, allow: granted.Allow, asks: granted.Ask, upstream: upstream}, nil
}

// readCertificates leaves out all else in a PEM file, such as a private key.
func readCertificates(file string) (certificates []byte, err error) {
	if file == "" {
		return nil, nil
	}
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

// SetEnv points a script's clients to the proxy and the authorities.
func (n *Network) SetEnv(env Env) {
	address := fmt.Sprintf("http://127.0.0.1:%d", sandbox.ProxyPort)
	// A script's own servers are reached directly, unless the address is also granted.
	direct := "localhost,127.0.0.1,::1"
	if slices.ContainsFunc(n.allow, proxy.Grant.Loopback) {
		direct = "localhost"
	}
	for name, value := range map[string]string{"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": direct} {
		env[name], env[strings.ToLower(name)] = value, value
	}
	env["NODE_USE_ENV_PROXY"] = "1"
	env.Prepend("NODE_OPTIONS", " ", "--require="+support.NodePreload)
	if n.Authorities != nil {
		castore.SetEnv(env)
		// With it, libpq also checks servers that it would have taken on trust.
		env["PGSSLROOTCERT"] = cmp.Or(env["PGSSLROOTCERT"], castore.Bundle)
	}
}

// Routes returns what a sandbox is to lead to the proxy. Only a nil Network gives nil.
func (n *Network) Routes() []sandbox.Route {
	if n == nil {
		return nil
	}
	routes := append([]sandbox.Route{}, proxy.Routes(n.allow)...)
	if n.asks {
		routes = append(routes, sandbox.Route{Host: "*", Port: sandbox.AnyPort})
	}
	return routes
}

// WithApprover returns a network that leaves to approve the hosts that it does not grant, if it has `ask`.
func (n *Network) WithApprover(approve func(ctx context.Context, target string) error) *Network {
	if n == nil || !n.asks {
		return n
	}
	with := *n
	with.approve = approve
	return &with
}

// Serve gives a process its proxy, which must be stopped. The
// proxy uses a new destination only if onConnect returns nil for it. No host
// name that it reports holds one of the secrets. A nil Network serves nothing.
// Authority is the sandbox's own, which it has if any secret is injected.
func (n *Network) Serve(process *sandbox.Process, profile string, secrets Secrets, authority *inject.Authority, onConnect func(proxy.Connection) error) *Proxy {
	if n == nil {
		return nil
	}
	redactHost := func(host string) string { return secrets.Lower().String(secrets.String(host)) }
	options := proxy.Options{Allow: n.allow, Tenant: profile, Connections: sandbox.ProxyConnections, Upstream: upstreamProxy(n.upstream)}
	options.Ask = n.approve
	options.OnConnect = func(c proxy.Connection) error {
		return onConnect(proxy.Connection{Target: redactHost(c.Target), Address: c.Address})
	}
	if n.Authorities != nil {
		options.Roots = x509.NewCertPool()
		options.Roots.AppendCertsFromPEM(n.Authorities)
	}
	var injector *inject.Injector
	if len(secrets.Injected) > 0 {
		injector = inject.New(authority, secrets.Injected)
		options.Interceptor = injector
	}
	p := proxy.New(options)
	process.Proxy, process.Refused = p.Serve, p.Refused
	return &Proxy{proxy: p, injector: injector, redactHost: redactHost}
}

// Proxy is one sandbox's. A nil one has nothing to report.
type Proxy struct {
	proxy      *proxy.Proxy
	injector   *inject.Injector // nil without injected secrets
	redactHost func(string) string
}

// Rotate gives a session's proxy the values that were read for one of its commands.
func (p *Proxy) Rotate(secrets Secrets) {
	if p != nil && p.injector != nil {
		p.injector.Rotate(secrets.Injected)
	}
}

// Stop ends all connections, and tells what happened.
func (p *Proxy) Stop() proxy.Report { return p.report((*proxy.Proxy).Close) }

// TakeNotes returns the denials and failures since the last call.
func (p *Proxy) TakeNotes() proxy.Report { return p.report((*proxy.Proxy).TakeNotes) }

func (p *Proxy) report(get func(*proxy.Proxy) proxy.Report) proxy.Report {
	if p == nil {
		return proxy.Report{}
	}
	report := get(p.proxy)
	for i, c := range report.Connections {
		report.Connections[i].Target = p.redactHost(c.Target)
	}
	for _, notes := range [][]proxy.Note{report.Denials, report.Failures} {
		for i, note := range notes {
			notes[i].Target = p.redactHost(note.Target)
		}
	}
	return report
}

func upstreamProxy(configured string) func(*url.URL) (*url.URL, error) {
	settings := httpproxy.FromEnvironment()
	switch configured {
	case "":
	case config.NoProxy:
		return nil
	default:
		settings.HTTPProxy, settings.HTTPSProxy = configured, configured
	}
	return settings.ProxyFunc()
}
