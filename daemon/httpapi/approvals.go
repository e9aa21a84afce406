package httpapi

import "skilld/client"

func (c call) approvals() error {
	q := c.query()
	wait := q.duration("wait")
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.session.Approvals(c.r.Context(), wait))
}

func (c call) decide() error {
	var answer client.Answer
	if err := c.readObject(&answer); err != nil {
		return c.session.Refused(err)
	}
	return c.reply(c.session.Decide(c.r.Context(), c.id(), answer))
}
