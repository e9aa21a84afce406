package daemon

import (
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/redact"
	"skilld/internal/refusal"
	"skilld/sandbox"
)

// connectOperation is the operation of a denial by the proxy.
const connectOperation = "connect"

func (s *Service) attachNetwork(n *grants.Network, p *prepared) error {
	if !p.features.Proxy {
		return refusal.Unavailable.Errorf("network_unavailable", "the %s backend cannot give a sandbox the proxy that a grant of network needs", p.backend)
	}
	n.SetEnv(p.env)
	return s.addSupport(p, n.Authorities)
}

// serve gives a process its proxy, and records each new destination.
func (s *Session) serve(n *grants.Network, process *sandbox.Process, record audit.Record, secrets redact.Set) (finish func() proxy.Report) {
	return n.Serve(process, grants.Secrets{Set: secrets}, func(c proxy.Connection) error {
		return s.service.state.Events.Audit.Append(audit.Record{
			Event: audit.Connect, RunID: record.RunID, Caller: record.Caller, Skill: record.Skill, Workspace: record.Workspace,
			Connections: []audit.Connection{audit.Connection(c)},
		})
	})
}

func connections(report proxy.Report) (list []audit.Connection) {
	for _, c := range report.Connections {
		list = append(list, audit.Connection(c))
	}
	return list
}
