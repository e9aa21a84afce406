package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"skilld/daemon/internal/exchange"
	"skilld/internal/suggest"
)

// requestFormat counts two copies: the decoded request, and what a run makes of it.
var requestFormat = exchange.Format{Long: []jsontext.Pointer{"/stdin", "/stdin_base64"}, Copies: 2}

// readObject reads a body that is one JSON object into the struct that request points to.
func (c call) readObject(request any) error {
	if c.r.ContentLength > exchange.MaxBody {
		return exchange.ErrTooLarge
	}
	return c.decode(requestBody(c.w, c.r), request)
}

func (c call) decode(body io.Reader, request any) error {
	data, err := c.exchange.Read(c.r.Context(), body, requestFormat)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(request); err == nil {
		if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
			return invalid("there is more after the request's JSON object")
		}
		return nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return invalid("the field %.80q cannot take a JSON %.20s there; GET /v1/openapi.yaml gives the types", wrong.Field, wrong.Value)
	}
	// encoding/json has no type for this error.
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return invalid("a request has no field %.80s%s", field, suggest.DidYouMean(strings.Trim(field, `"`), fieldNames(reflect.TypeOf(request).Elem())))
	}
	return invalid("the request must be one JSON object: %.200v", err)
}

func fieldNames(t reflect.Type) (names []string) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
		if field.Type.Kind() == reflect.Struct {
			names = append(names, fieldNames(field.Type)...)
		}
	}
	return names
}
