package run

import (
	"time"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/event"
	"skilld/daemon/internal/proxy"
	"skilld/internal/refusal"
)

// event describes the run as it is now, with no secret.
func (r *run) event(kind audit.Event) event.Event {
	e := event.Event{Record: r.spec.Secrets.RedactRecord(r.record), Elapsed: time.Since(r.submitted)}
	if e.Event = kind; kind == event.Provisioned {
		e.Claim = r.sandbox.Claim
	}
	return e
}

// end returns the RunEnd event. An error is why the process has no result.
func (r *run) end(err error) event.Event {
	e, result := r.event(audit.RunEnd), &r.report.Result
	for _, c := range r.report.Traffic.Connections {
		e.Connections = append(e.Connections, audit.Connection(c))
	}
	for _, denial := range result.Denials {
		e.Denials = append(e.Denials, audit.Denial(denial))
	}
	if err != nil {
		e.Status, e.Error, e.ErrorCode = "error", err.Error(), refusal.Code(err)
	} else {
		e.Status, e.ExitCode, e.Usage, e.Report = result.Status, &result.ExitCode, (*audit.Usage)(&result.Usage), &r.report
	}
	return e
}

// connect authorizes a destination that the run has not reached before.
func (r *run) connect(c proxy.Connection) error {
	e := r.event(audit.Connect)
	e.Record = audit.Record{
		Event: e.Event, RunID: e.RunID, Session: e.Session, Caller: e.Caller, Skill: e.Skill, Workspace: e.Workspace,
		Connections: []audit.Connection{audit.Connection(c)},
	}
	return r.authorize(e)
}

// refuse ends a run that has not started, and returns the error as its caller may see it.
func (r *run) refuse(err error) error {
	e, err := r.event(audit.Refusal), r.spec.Secrets.RedactError(err)
	e.Record = event.Refusal(e.Record, err)
	r.publish(e)
	return r.spec.Caller.Public(err)
}

// authorize fails if the audit log cannot store the event, which then must not happen.
func (r *run) authorize(e event.Event) error {
	err := r.spec.Caller.State.Events.Authorize(e)
	if err == nil && r.handle != nil {
		r.handle.add(e)
	}
	return err
}

func (r *run) publish(e event.Event) {
	r.spec.Caller.State.Events.Publish(e)
	if r.handle != nil {
		r.handle.add(e)
	}
}
