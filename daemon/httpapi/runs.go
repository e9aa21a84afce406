package httpapi

import (
	"cmp"
	"math"
	"net/http"

	"skilld/client"
	"skilld/daemon/internal/exchange"
)

func (c call) submit() error {
	var request client.Request
	var streams client.Streams
	err := c.readObject(&request)
	if err == nil {
		err = c.exchange.TakeStdin(&request, &streams)
	}
	if err != nil {
		return c.session.Refused(err)
	}
	run, err := c.session.SubmitHeld(request, c.r.Header.Get("Idempotency-Key"), streams.Stdin, c.exchange.Keep())
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", "/v1/runs/"+run.ID)
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(http.StatusAccepted)
	abortOn(writeJSON(c.w, run))
	return nil
}

func (c call) run() error {
	q := c.query()
	options, withOutput := client.RunOptions{Wait: q.duration("wait"), NoOutput: true}, q.flagOr("output", true)
	if err := q.check(); err != nil {
		return err
	}
	run, err := c.session.Run(c.r.Context(), c.id(), options)
	if err != nil || run.Result == nil || !withOutput {
		return c.reply(run, err)
	}
	if err := c.exchange.TakeTurn(c.r.Context(), exchange.Search); err != nil {
		return c.session.Refused(err)
	}
	stdout, stderr := c.exchange.Capture(), c.exchange.Capture()
	stdout.Limit, stderr.Limit = math.MaxInt64, math.MaxInt64
	for e, err := range c.session.Output(c.r.Context(), run.ID, client.OutputOptions{}) {
		if err = cmp.Or(err, client.Streams{Stdout: stdout, Stderr: stderr}.Pass(e), stdout.Err(), stderr.Err()); err != nil {
			return err
		}
	}
	c.exchange.EndTurn()
	return c.result(run, stdout.Reader(), stderr.Reader())
}

// output answers with events, or else with the bytes of both streams, which an offset counts.
func (c call) output() error {
	q := c.query()
	options := client.OutputOptions{Offset: q.offset("offset"), NoFollow: true}
	follow := q.flagOr("follow", true)
	if err := q.check(); err != nil {
		return err
	}
	// The status goes out at once, so a refusal must be found first.
	for _, err := range c.session.Output(c.r.Context(), c.id(), options) {
		if err != nil {
			return err
		}
		break
	}
	write := client.Streams{Stdout: c.w, Stderr: c.w}.Pass
	c.w.Header().Set("Content-Type", "application/octet-stream")
	if c.wantsEvents() {
		write = func(e client.Event) error { return writeJSON(c.w, e) }
		c.w.Header().Set("Content-Type", ndjson)
	}
	control := http.NewResponseController(c.w)
	abortOn(control.Flush())
	options.NoFollow = !follow
	for e, err := range c.session.Output(c.r.Context(), c.id(), options) {
		abortOn(err)
		abortOn(cmp.Or(write(e), control.Flush()))
	}
	return nil
}
