package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// output is our stdout or stderr as a run's. A write that fails ends the run
// with its cause, and one that blocks does not hold up Ctrl-C.
type output struct {
	ctx  context.Context
	fail context.CancelCauseFunc
	file *os.File
}

type streamError struct{ error }

func (o output) Write(p []byte) (int, error) {
	written := make(chan error, 1)
	go func(p []byte) {
		_, err := o.file.Write(p)
		written <- err
	}(bytes.Clone(p))
	select {
	case <-o.ctx.Done():
		return 0, o.ctx.Err()
	case err := <-written:
		// A reader that has had enough is the script's business, as in any pipeline.
		if err != nil && !errors.Is(err, syscall.EPIPE) {
			o.fail(streamError{fmt.Errorf("the script's output is lost: %w", err)})
		}
		return len(p), err
	}
}

// input is our stdin as a run's. A read that fails must not pass for its end.
type input struct{ fail context.CancelCauseFunc }

func (i input) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	switch {
	case errors.Is(err, syscall.EBADF): // how nohup says that there is none
		return n, io.EOF
	case err != nil && !errors.Is(err, io.EOF):
		i.fail(streamError{fmt.Errorf("cannot pass on the input: %w", err)})
	}
	return n, err
}
