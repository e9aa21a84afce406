package diagnose

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

	"skilld/daemon/internal/event"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/proxy"
	"skilld/sandbox"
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

func proxyHints(r *event.Report) (hints []string) {
	var grantable []string
	for _, d := range r.Traffic.Denials[:min(len(r.Traffic.Denials), maxHinted)] {
		if _, err := proxy.ParseGrant(d.Target); err == nil && d.Cause == proxy.NotGranted {
			grantable = append(grantable, d.Target)
		} else {
			hints = append(hints, fmt.Sprintf("The connection to %q was refused: %s.", d.Target, d.Cause))
		}
	}
	if len(grantable) > 0 {
		hints = append(hints, fmt.Sprintf("The skill may not connect to %s. %s", strings.Join(grantable, ", "), grantHint(r, grantable...)))
	}
	if r.Outcome.Status != sandbox.OK && len(r.Traffic.Failures) > 0 {
		first := r.Traffic.Failures[0]
		hints = append(hints, fmt.Sprintf("The connection to %q is allowed, but failed: %s.", first.Target, first.Cause))
	}
	return hints
}

func noRouteHints(r *event.Report) []string {
	const none = "The script tried to use the network, and the sandbox has none. Give it the data as a file or on stdin."
	switch {
	case len(r.Stderr) == 0 || !noRoute().Match(r.Stderr) || len(r.Traffic.Denials)+len(r.Traffic.Failures) > 0:
		return nil
	case r.Skill == nil:
		return []string{none, "Only a skill's scripts can be granted network."}
	case r.Network:
		return []string{"The script tried to use the network directly. The only way out is the HTTP proxy in $HTTPS_PROXY, which its client must be told to use."}
	}
	host := "HOST"
	if match := triedHost().FindSubmatch(r.Stderr); match != nil && r.Secrets.Lower().String(string(match[1])) == string(match[1]) {
		host = string(match[1])
	}
	return []string{none, grantHint(r, host)}
}

func grantHint(r *event.Report, targets ...string) string {
	// Lines pasted in would replace the grants that there are.
	if r.Network {
		return "The operator can add that to the skill's network.allow. A server of the script's own is at localhost."
	}
	lines := configLines(r.Skill, map[string]any{"network": map[string]any{"allow": targets}}, yaml.FlowStyle)
	return "The operator can allow it by adding `" + lines + "` to the configuration."
}

func variableHints(r *event.Report) []string {
	if r.Skill == nil {
		return nil
	}
	var missing []string
	secrets := map[string]any{}
	for _, name := range r.Skill.Requirements().Variables {
		if r.Env[name] == "" && r.Secrets.Env[name] == "" && grants.CheckVariable(name) == nil && len(missing) < maxHinted {
			missing, secrets[name] = append(missing, name), map[string]string{"env": name}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The skill asks for %s, which this run did not have. Pass it in the request's secrets, or have the operator add `%s` to the configuration.",
		strings.Join(missing, ", "), configLines(r.Skill, map[string]any{"secrets": secrets}, yaml.FlowStyle))}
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
