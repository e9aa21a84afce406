package httpapi

import (
	"bufio"
	"bytes"

	"skilld/client"
	"skilld/internal/text"
)

// result answers with a run's result. Its output is encoded in chunks: JSON
// takes six bytes for a NUL, and an encoder builds all of a value in memory.
func (c call) result(result *client.Result, err error) error {
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	w := bufio.NewWriter(c.w)
	frame := *result
	frame.Stdout, frame.Stderr = "", ""
	var encoded, part bytes.Buffer
	if err := writeJSON(&encoded, frame); err != nil {
		return err
	}
	rest := encoded.Bytes()
	for _, stream := range [][2]string{{`"stdout":"`, result.Stdout}, {`"stderr":"`, result.Stderr}} {
		_, _ = w.Write(rest[:bytes.Index(rest, []byte(stream[0]))+len(stream[0])])
		_, rest, _ = bytes.Cut(rest, []byte(stream[0]))
		for output := stream[1]; output != ""; part.Reset() {
			n := len(output)
			if n > minProgress {
				n = text.Whole([]byte(output[:minProgress]))
			}
			_ = writeJSON(&part, output[:n])
			_, _ = w.Write(part.Bytes()[1 : part.Len()-2]) // without its quotes and newline
			output = output[n:]
		}
	}
	_, _ = w.Write(rest)
	_ = w.Flush()
	return nil
}
