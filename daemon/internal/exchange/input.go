package exchange

import (
	"encoding/base64"
	"io"
	"strings"

	"skilld/client"
	"skilld/daemon/internal/resolve"
)

// Input is the value of a string of the request, which may be spooled.
type Input struct {
	io.Reader
	size int64
}

// Size returns the length in bytes, so that the input can be refused unread.
func (in Input) Size() int64 { return in.size }

func (x *Exchange) isPlaceholder(field string) bool { return field != "" && field == x.placeholder }

// Text returns the value that a decoded field stands for.
func (x *Exchange) Text(field string) Input {
	if x.isPlaceholder(field) {
		return Input{Reader: x.long.Reader(), size: x.long.Size()}
	}
	return Input{Reader: strings.NewReader(field), size: int64(len(field))}
}

// Base64 is [Exchange.Text] for a field in base64, which it checks and decodes.
func (x *Exchange) Base64(name, field string) (Input, error) {
	size, err := io.Copy(io.Discard, base64.NewDecoder(base64.StdEncoding, x.Text(field)))
	if x.long.Err() != nil {
		return Input{}, x.long.Err()
	} else if err != nil {
		// The stream decoder's offset is of no use: it is within its last block.
		return Input{}, invalid("%s is not base64 with the standard alphabet and padding", name)
	}
	return Input{Reader: base64.NewDecoder(base64.StdEncoding, x.Text(field)), size: size}, nil
}

// TakeStdin moves a run's spooled stdin from its request to the front of its
// streams. A request with both kinds of stdin is left for the service to refuse.
func (x *Exchange) TakeStdin(request *client.Request, streams *client.Streams) (err error) {
	if err := x.checkSpooled(); err != nil || x.placeholder == "" {
		return err
	}
	var stdin Input
	switch encoded := base64.StdEncoding.EncodeToString(request.StdinBase64); {
	case x.isPlaceholder(request.Stdin) && encoded == "":
		stdin = x.Text(request.Stdin)
	case x.isPlaceholder(encoded) && request.Stdin == "":
		if stdin, err = x.Base64("stdin_base64", encoded); err != nil {
			return err
		}
	default:
		return nil
	}
	if err := resolve.CheckStdin(stdin.Size()); err != nil {
		return err
	}
	request.Stdin, request.StdinBase64 = "", nil
	if streams.Stdin != nil {
		stdin.Reader = io.MultiReader(stdin.Reader, streams.Stdin)
	}
	streams.Stdin = stdin.Reader
	return nil
}

// Err reports whether spooled input was lost. A sandbox takes a failed read of
// stdin for its end, so the transport must ask after the run.
func (x *Exchange) Err() error { return x.long.Err() }
