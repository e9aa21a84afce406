package draft

import (
	"slices"
	"strings"

	"skilld/client"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/draft/yamledit"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/unmet"
)

func secretsSuggestion(report unmet.Report, settings config.Settings) []yamledit.Item {
	var items []yamledit.Item
	for _, v := range likeliestFirst(report.Needs.Env) {
		required := !v.Optional && (v.When == client.NeededAtStart || v.When == client.NeededByDeclaration)
		lacking := report.Err != nil || slices.ContainsFunc(report.Lacks, func(l unmet.Lack) bool { return l.Kind == unmet.Variable && l.Name == v.Name })
		set := slices.ContainsFunc(settings.Env, func(set config.Variable) bool { return set.Name == v.Name })
		if !v.Secret && !required || !lacking || set || grants.CheckVariable(v.Name) != nil {
			continue
		}
		keys, note := []yamledit.Item{{Key: "env", Value: yamledit.Scalar(v.Name)}}, evidence(v)
		if hosts := hostsFor(v.Name, report.Needs.Hosts); v.Secret && len(hosts) > 0 {
			keys, note = append(keys, yamledit.Item{Key: "hosts", Items: hosts}), evidence(v, "only these hosts get it")
		}
		items = append(items, yamledit.Item{Key: v.Name, Value: yamledit.Flow(keys...), Note: note})
	}
	return suggest("secrets", items)
}

// hostsFor returns the skill's hosts that a key is named after, as OPENAI_API_KEY is, or else all
// of them. Even that is safer than no hosts, with which the script could send it to the same.
func hostsFor(variable string, hosts []client.Requirement) []yamledit.Item {
	var all, named []yamledit.Item
	vendor, _, _ := strings.Cut(strings.ToLower(variable), "_")
	for _, host := range likeliestFirst(hosts) {
		if _, ok := namedHost(host); !ok || len(all) == maxSuggested {
			continue
		}
		item := yamledit.Item{Value: yamledit.Scalar(host.Name)}
		if all = append(all, item); vendor != "api" && slices.Contains(strings.Split(host.Name, "."), vendor) {
			named = append(named, item)
		}
	}
	if len(named) > 0 {
		return named
	}
	return all
}
