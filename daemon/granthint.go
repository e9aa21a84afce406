package daemon

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/proxy"
	"skilld/skills"
)

// maxHinted is how many hosts one hint names.
const maxHinted = 5

var (
	noRoute = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i:network is unreachable|failure in name resolution|name or service not known|` +
			`could not resolve host|unable to resolve host)|\b(?:EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b`)
	})
	// triedHost knows how curl, git, Node and requests name the host.
	triedHost = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:resolve host: |getaddrinfo E[A-Z_]+ |host=')([\w-]{1,63}(?:\.[\w-]{1,63}){1,8})`)
	})
)

// causeHints names what the script lacked, and how the operator can give it.
func (r *run) causeHints(stderr []byte, ok bool) []string {
	hints := slices.Concat(r.proxyHints(ok), readOnlyHints(stderr, r.plan))
	if ok {
		return hints
	}
	hints = append(hints, stderrHints(stderr)...)
	if len(stderr) > 0 && noRoute().Match(stderr) && len(r.traffic.Denials)+len(r.traffic.Failures) == 0 {
		hints = append(hints, r.noRouteHint(stderr))
	}
	if r.badManifest != nil {
		hints = append(hints, fmt.Sprintf("Note that %v.", r.badManifest))
	}
	for _, w := range r.unprepared {
		hints = append(hints, fmt.Sprintf("The %s packages of %s are not prepared; the operator can run %s.", w.Installer, strings.Join(w.From, ", "), w.remedy()))
	}
	if r.skill != nil {
		hints = append(hints, r.variableHints()...)
	}
	return hints
}

func (r *run) proxyHints(ok bool) (hints []string) {
	var grantable []string
	for _, d := range r.traffic.Denials[:min(len(r.traffic.Denials), maxHinted)] {
		if _, err := proxy.ParseGrant(d.Target); err == nil && d.Cause == proxy.NotGranted {
			grantable = append(grantable, d.Target)
		} else {
			hints = append(hints, fmt.Sprintf("The connection to %q was refused: %s.", d.Target, d.Cause))
		}
	}
	if len(grantable) > 0 {
		hints = append(hints, fmt.Sprintf("The skill may not connect to %s. %s", strings.Join(grantable, ", "), r.grantHint(grantable...)))
	}
	if !ok && len(r.traffic.Failures) > 0 {
		first := r.traffic.Failures[0]
		hints = append(hints, fmt.Sprintf("The connection to %q is allowed, but failed: %s.", first.Target, first.Cause))
	}
	return hints
}

func (r *run) noRouteHint(stderr []byte) string {
	const none = "The script tried to use the network, and the sandbox has none. Give it the data as a file or on stdin."
	switch {
	case r.skill == nil:
		return none + " Only a skill's scripts can be granted network."
	case r.network != nil:
		return "The script tried to use the network directly. The only way out is the HTTP proxy in $HTTPS_PROXY, which its client must be told to use."
	}
	host := ""
	if match := triedHost().FindSubmatch(stderr); match != nil && r.secrets.Lower().String(string(match[1])) == string(match[1]) {
		host = string(match[1])
	}
	return none + " " + r.grantHint(cmp.Or(host, "HOST"))
}

func (r *run) grantHint(targets ...string) string {
	// Lines pasted in would replace the grants that there are.
	if r.network != nil {
		return "The operator can add that to the skill's network.allow. A server of the script's own is at localhost."
	}
	lines := configLines(r.skill, map[string]any{"network": map[string]any{"allow": targets}}, yaml.FlowStyle)
	return "The operator can allow it by adding `" + lines + "` to the configuration."
}

func (r *run) variableHints() []string {
	var missing []string
	secrets := map[string]any{}
	for _, name := range r.skill.Requirements().Variables {
		if r.secrets.Env[name] == "" && r.request.Env[name] == "" && grants.CheckVariable(name) == nil && len(missing) < maxHinted {
			missing, secrets[name] = append(missing, name), map[string]string{"env": name}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The skill asks for %s, which this run did not have. Pass it in the request's secrets, or have the operator add `%s` to the configuration.",
		strings.Join(missing, ", "), configLines(r.skill, map[string]any{"secrets": secrets}, yaml.FlowStyle))}
}

// configLines writes keys of a skill's entry as the configuration would have them.
func configLines(skill *skills.Skill, keys map[string]any, style yaml.Style) string {
	var root yaml.Node
	_ = root.Encode(map[string]any{"skills": map[string]any{skill.ID(): keys}}) // text, lists and maps always can be
	root.Content[1].Style = style
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	_ = encoder.Encode(&root)
	return strings.TrimSpace(out.String())
}
