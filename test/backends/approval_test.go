package backends

import (
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// checkApproval has one write allowed, and cancels the run while it waits for the next.
func checkApproval(t *testing.T, d *testdaemon.Daemon) {
	ctx, approver := t.Context(), client.New(d.Socket, client.WithToken("blind"))
	next := func() client.Approval {
		list, err := approver.Approvals(ctx, time.Minute)
		if err != nil || len(list.Approvals) != 1 {
			t.Fatalf("%+v, %v", list, err)
		}
		return list.Approvals[0]
	}
	run, err := d.Submit(ctx, client.Request{Command: "echo >a.md; echo >b.md", Workspace: "asks"}, "")
	if err == nil {
		_, err = approver.Decide(ctx, next().ID, client.Answer{Decision: client.DecisionAllow})
	}
	if err != nil {
		t.Fatal(err)
	}
	next()
	if run, err = d.Cancel(ctx, run.ID); err != nil || run.Status != client.StatusCanceled {
		t.Errorf("%+v, %v", run, err)
	}
	if list, err := d.Glob(ctx, "asks", ".", "*.md"); err != nil || len(list.Files) != 1 {
		t.Errorf("%+v, %v", list, err)
	}
}
