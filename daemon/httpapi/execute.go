package httpapi

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"reflect"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"skilld/client"
	"skilld/internal/refusal"
	"skilld/internal/suggest"
	"skilld/internal/text"
)

const (
	maxRequest = 16 << 20
	// In a body of this type the request is the first line, and the rest is stdin.
	requestAndStdin = "application/vnd.skilld.request-stdin"
)

var errTooLarge = refusal.TooLarge.Errorf("request_too_large", "a request is limited to 16 MiB; put larger input in a workspace file")

func (c call) execute() error {
	media, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	request, stdin, err := c.readRequest(media == requestAndStdin)
	if err != nil {
		return c.Refused(err)
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	if stdin != nil {
		// Stdin may rest for as long as the run takes, and no longer.
		control := http.NewResponseController(c.w)
		_ = control.SetReadDeadline(time.Time{})
		defer func() { _ = control.SetReadDeadline(time.Now()) }()
		go watchHangUp(ctx, connOf(c.r), cancel)
	}
	if strings.Contains(strings.ToLower(strings.Join(c.r.Header.Values("Accept"), ",")), ndjson) {
		return c.stream(ctx, request, stdin)
	}
	return c.result(c.Stream(ctx, request, client.Streams{Stdin: stdin}))
}

// watchHangUp cancels a run whose client has gone. net/http notices that only
// by reading, which stops while a script leaves its stdin unread.
func watchHangUp(ctx context.Context, conn net.Conn, cancel func()) {
	events := int16(unix.POLLHUP)
	if isRemote(conn) {
		events |= pollPeerClosed
	}
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			onSocket(conn, func(fd int) {
				state := []unix.PollFd{{Fd: int32(fd), Events: events}}
				if _, err := unix.Poll(state, 0); err == nil && state[0].Revents&(events|unix.POLLERR) != 0 {
					cancel()
				}
			})
		}
	}
}

func (c call) readRequest(duplex bool) (request client.Request, stdin io.Reader, err error) {
	if !duplex && c.r.ContentLength > maxRequest {
		return request, nil, errTooLarge
	}
	var data []byte
	if limited := io.LimitReader(c.body(), maxRequest+1); duplex {
		if err := http.NewResponseController(c.w).EnableFullDuplex(); err != nil {
			return request, nil, err
		}
		// The run can end before the body does.
		c.w.Header().Set("Connection", "close")
		lines := bufio.NewReader(limited)
		data, err = lines.ReadBytes('\n')
		ahead, _ := lines.Peek(lines.Buffered())
		stdin = io.MultiReader(bytes.NewReader(ahead), c.r.Body)
	} else {
		data, err = io.ReadAll(limited)
	}
	switch {
	case len(data) > maxRequest:
		return request, nil, errTooLarge
	case err != nil && !errors.Is(err, io.EOF):
		return request, nil, err
	}
	err = decodeObject(data, &request)
	return request, stdin, err
}

func (c call) activate() error {
	data, err := io.ReadAll(io.LimitReader(c.body(), maxRequest+1))
	if err != nil {
		return err
	}
	if len(data) > maxRequest {
		return errTooLarge
	}
	var request struct {
		Message *string `json:"message"`
	}
	if err := decodeObject(data, &request); err != nil {
		return err
	}
	if request.Message == nil {
		return invalid("the field message is missing")
	}
	return c.reply(c.Activate(c.r.Context(), *request.Message))
}

func decodeObject[T any](data []byte, request *T) (err error) {
	if data, err = text.Decode(data); err != nil {
		return invalid("the request is not text: %w", err)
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
		return invalid("a request has no field %.80s%s", field, suggest.DidYouMean(strings.Trim(field, `"`), fieldNames(reflect.TypeFor[T]())))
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

func invalid(format string, args ...any) error {
	return refusal.Invalid.Errorf("invalid_request", format, args...)
}
