package approval

import (
	"strings"
	"testing"

	"skilld/client"
	"skilld/daemon/internal/audit"
)

func TestAUIDAloneDecidesOnlyForAnotherUID(t *testing.T) {
	lead := audit.Caller{Profile: "lead", UID: new(uint32(7))}
	for _, c := range []struct {
		uid     *uint32
		byUID   bool
		refusal string
	}{{nil, true, "use an approver's token"}, {lead.UID, true, "their own run"}, {new(uint32(8)), true, ""}, {nil, false, ""}} {
		q := &question{Approval: client.Approval{ID: "a"}, asker: &Asker{}, settled: make(chan struct{}), done: make(chan struct{})}
		q.asker.Record.Caller = audit.Caller{Profile: "agent", UID: c.uid}
		close(q.done)
		board, approver := &Board{open: []*question{q}}, Approver{lead, c.byUID}
		listed := len(board.List(t.Context(), approver, 0)) == 1
		_, err := board.Decide(approver, "a", client.Answer{Decision: client.DecisionAllow})
		if may := c.refusal == ""; listed != may || q.isSettled() != may || !may && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: listed %t, %v", c, listed, err)
		}
	}
}
