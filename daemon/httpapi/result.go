package httpapi

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
	"unicode/utf8"

	"skilld/daemon/internal/spool"
)

// result answers with a run's result, or a value that has one. Its output is encoded in chunks: JSON
// takes six bytes for a NUL, and an encoder builds all of a value in memory.
func (c call) result(result any, stdout, stderr *io.SectionReader) error {
	var frame bytes.Buffer
	_ = writeJSON(&frame, result)
	head, tail, _ := bytes.Cut(frame.Bytes(), []byte(`,"stdout":"","stderr":""`))
	if _, err := c.exchange.Answer().Write(tail); err != nil {
		return err
	}
	if c.w.Header().Get("Content-Type") != ndjson {
		c.w.Header().Set("Content-Type", "application/json")
	}
	w := bufio.NewWriter(c.w)
	_, _ = w.Write(head)
	abortOn(writeOutput(w, "stdout", stdout))
	abortOn(writeOutput(w, "stderr", stderr))
	abortOn(c.exchange.Send(w))
	abortOn(w.Flush())
	return nil
}

// writeOutput writes a stream as a field of text, and of exact bytes too if it is not UTF-8.
func writeOutput(w *bufio.Writer, name string, output *io.SectionReader) error {
	var quoted bytes.Buffer
	isText := true
	_, _ = w.WriteString(`,"` + name + `":"`)
	err := spool.EachChunk(output, func(chunk []byte) error {
		isText = isText && utf8.Valid(chunk)
		quoted.Reset()
		_ = writeJSON(&quoted, string(chunk))
		_, err := w.Write(quoted.Bytes()[1 : quoted.Len()-2]) // without its quotes and newline
		return err
	})
	if err == nil && !isText {
		_, _ = w.WriteString(`","` + name + `_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, w)
		_, err = io.Copy(encoder, output)
		encoder.Close()
	}
	_ = w.WriteByte('"')
	return err
}
