package httpapi

import (
	"net/http"

	"skilld/client"
)

func (c call) openSession() error {
	var request client.SessionRequest
	if c.r.ContentLength != 0 {
		if err := c.readObject(&request); err != nil {
			return c.session.Refused(err)
		}
	}
	session, err := c.session.OpenSession(c.r.Context(), request)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(http.StatusCreated)
	abortOn(writeJSON(c.w, session))
	return nil
}
