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
)

// In a body of this type the request is the first line, and the rest is stdin.
const requestAndStdin = "application/vnd.skilld.request-stdin"

func (c call) execute() (err error) {
	var request client.Request
	var stdin io.Reader
	if media, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); media == requestAndStdin {
		stdin, err = c.readFirstLine(&request)
	} else {
		err = c.readObject(&request)
	}
	if err != nil {
		return c.session.Refused(err)
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	if stdin != nil {
		// Streamed stdin may be idle while the run lasts, but must not outlast it.
		control := http.NewResponseController(c.w)
		_ = control.SetReadDeadline(time.Time{})
		defer func() { _ = control.SetReadDeadline(time.Now()) }()
		go watchHangUp(ctx, connOf(c.r), cancel)
	}
	if strings.Contains(strings.ToLower(strings.Join(c.r.Header.Values("Accept"), ",")), ndjson) {
		return c.stream(ctx, request, stdin)
	}
	return c.result(c.session.Stream(ctx, request, client.Streams{Stdin: stdin}))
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

// readFirstLine reads the request of a body whose rest is stdin.
func (c call) readFirstLine(request *client.Request) (stdin io.Reader, err error) {
	if err := http.NewResponseController(c.w).EnableFullDuplex(); err != nil {
		return nil, err
	}
	// The run can end before the body does.
	c.w.Header().Set("Connection", "close")
	lines := bufio.NewReader(io.LimitReader(requestBody(c.w, c.r), maxRequest+1))
	data, err := lines.ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	ahead, _ := lines.Peek(lines.Buffered())
	return io.MultiReader(bytes.NewReader(ahead), c.r.Body), decodeObject(data, request)
}
