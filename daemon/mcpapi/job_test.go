package mcpapi

import (
	"fmt"
	"testing"
	"time"
)

func TestNoAnswerSplitsACharacter(t *testing.T) {
	o := newOutput("stdout", maxStdout)
	for _, c := range [][2]string{{"a\xe2\x82", "a"}, {"", ""}, {"\xacb", "€b"}} {
		fmt.Fprint(o, c[0])
		if got, exact, _ := o.take(false); got != c[1] || exact != nil {
			t.Errorf("after %q: got %q", c[0], got)
		}
	}
}

func TestACallAnswersBeforeTheDefaultTimeoutOfClients(t *testing.T) {
	for _, seconds := range []*float64{nil, new(600.0), new(1e300)} {
		if got := waitTime(seconds); got <= 0 || got > 50*time.Second {
			t.Errorf("got %v", got)
		}
	}
}

func TestHandlesKeepRunningJobsAndTheLastResults(t *testing.T) {
	c, ended := new(connection), make(chan struct{})
	close(ended)
	h := &handles{jobs: []*job{{owner: c, handle: "running"}}}
	for i := range maxResults + 1 {
		h.jobs = append(h.jobs, &job{owner: c, handle: fmt.Sprint(i), done: ended, ended: time.Unix(int64(-i), 0)})
	}
	h.trim()
	for handle, want := range map[string]bool{"running": true, "0": true, fmt.Sprint(maxResults): false} {
		if _, err := h.find(c, handle); (err == nil) != want {
			t.Errorf("%s: %v", handle, err)
		}
	}
	if _, err := h.find(new(connection), "running"); err == nil {
		t.Error("another connection has the handle")
	}
}
