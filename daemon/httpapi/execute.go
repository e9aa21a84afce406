package httpapi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"skilld/client"
	"skilld/internal/refusal"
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
