package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"skilld/client"
)

const (
	// resetTerminal ends an escape sequence that a script left open, and undoes its colours,
	// character set, margins and line wrapping, any of which could hide the question.
	resetTerminal = "\x18\x1b\\\x0f\x1b(B\x1b[!p\x1b[0m\x1b[?7h\n\x1b[J"
	// settleTime lets output that is on its way through a pipeline reach the terminal first.
	settleTime = 100 * time.Millisecond
	codeTries  = 3
)

// prompter asks the person at the terminal. A script writes to the same terminal, so it can
// imitate a prompt, or have the terminal type. Its output therefore waits while a question is
// open, and only a code that it cannot know allows.
type prompter struct {
	terminal *os.File
	turn     chan struct{} // held by a question, or by a write of the script's
}

// newPrompter returns nil unless a standard stream is a terminal with this process in its foreground.
func newPrompter() *prompter {
	for _, file := range []*os.File{os.Stdin, os.Stderr, os.Stdout} {
		fd := int(file.Fd())
		if !term.IsTerminal(fd) {
			continue
		}
		flags, _ := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
		group, uncontrolled := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		if flags&unix.O_ACCMODE == unix.O_RDWR && (uncontrolled != nil || group == unix.Getpgrp()) {
			return &prompter{terminal: file, turn: make(chan struct{}, 1)}
		}
	}
	return nil
}

func (p *prompter) take(ctx context.Context) error {
	select {
	case p.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// between returns a writer for one of the run's streams that waits while a question is open.
func (p *prompter) between(o output) io.Writer {
	return heldOutput{output: o, prompter: p, onTerminal: term.IsTerminal(int(o.file.Fd()))}
}

type heldOutput struct {
	output
	prompter   *prompter
	onTerminal bool
}

func (h heldOutput) Write(data []byte) (int, error) {
	if err := h.prompter.take(h.ctx); err != nil {
		return 0, err
	}
	if h.onTerminal {
		defer func() { <-h.prompter.turn }()
	} else {
		<-h.prompter.turn // a full pipe must not keep a question back
	}
	return h.output.Write(data)
}

// ask is a [daemon.Prompt].
func (p *prompter) ask(ctx context.Context, a client.Approval, words string) (client.Answer, error) {
	if err := p.take(ctx); err != nil {
		return client.Answer{}, err
	}
	defer func() { <-p.turn }()
	// What was typed ahead answers nothing.
	settling, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	for err := error(nil); err == nil; {
		_, err = p.readLine(settling)
	}
	number, err := rand.Int(rand.Reader, big.NewInt(9000))
	if err = errors.Join(err, ctx.Err()); err != nil {
		return client.Answer{}, err
	}
	code := fmt.Sprint(1000 + number.Int64())
	choices := "Type " + code + " to allow it, " + code + " all for all that the rule matches in this run, or Enter to deny: "
	if a.Operation == "run" {
		choices = "Type " + code + " to allow it, or Enter to deny: "
	}
	fmt.Fprintf(p.terminal, "%sskilld: an approval is needed by %s\n  %s\n", resetTerminal, a.Expires.Local().Format(time.TimeOnly), strings.ReplaceAll(words, "\n", "\n  "))
	for range codeTries {
		fmt.Fprint(p.terminal, choices)
		line, err := p.readLine(ctx)
		if err != nil {
			fmt.Fprintln(p.terminal, "\nskilld: the question has ended with no answer")
			return client.Answer{}, fmt.Errorf("the terminal gave no answer: %w", err)
		}
		switch strings.Join(strings.Fields(strings.ToLower(line)), " ") {
		case code:
			return client.Answer{Decision: client.DecisionAllow}, nil
		case code + " all":
			return client.Answer{Decision: client.DecisionAllow, Scope: client.ScopeRule}, nil
		case "", "n", "no", "deny":
			return client.Answer{Decision: client.DecisionDeny}, nil
		}
	}
	return client.Answer{Decision: client.DecisionDeny, Reason: "the code was not typed"}, nil
}

// readLine polls, since a blocked read would go on to take a line that is meant for the shell.
func (p *prompter) readLine(ctx context.Context) (string, error) {
	var line []byte
	for ctx.Err() == nil {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.terminal.Fd()), Events: unix.POLLIN}}, 20); ready <= 0 {
			continue
		}
		var c [1]byte
		if _, err := p.terminal.Read(c[:]); err != nil {
			return "", err
		}
		if c[0] == '\n' || c[0] == '\r' {
			return string(line), nil
		}
		line = append(line, c[0])
	}
	return "", ctx.Err()
}
