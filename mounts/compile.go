package mounts

import "skilld/internal/refusal"

func (p *planner) compile() error {
	if p.Rules != nil || p.ForceGate {
		return refusal.Unavailable.Errorf("rule_unenforceable", "this build cannot enforce permissions")
	}
	return nil
}
