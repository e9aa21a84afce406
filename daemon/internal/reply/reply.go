// Package reply makes the documents that callers get, both for the HTTP API, which
// sends them, and for submitted runs, which store them.
package reply

import (
	"net/http"
	"unicode/utf8"

	"skilld/client"
	"skilld/internal/refusal"
)

// Problem returns the document that describes an error to a caller.
func Problem(err error) *client.Error {
	class, code := refusal.Of(err)
	return NewProblem(class.Status(), code, err.Error())
}

// NewProblem is Problem for a status that no class of refusal has.
func NewProblem(status int, code, detail string) *client.Error {
	return &client.Error{Type: "about:blank", Title: http.StatusText(status), Status: status, Code: code, Detail: detail}
}

// Event carries a copy of some output, as text wherever it is text.
func Event(data []byte, stderr bool) (e client.Event) {
	switch valid := utf8.Valid(data); {
	case valid && stderr:
		e.Stderr = string(data)
	case valid:
		e.Stdout = string(data)
	case stderr:
		e.StderrBase64 = append(e.StderrBase64, data...)
	default:
		e.StdoutBase64 = append(e.StdoutBase64, data...)
	}
	return e
}
