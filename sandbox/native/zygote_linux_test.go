package native

import (
	"context"
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skilld/internal/refusal"
	"skilld/sandbox"
)

func TestAZygoteThatIsSlowToStartKeepsNoLock(t *testing.T) {
	sb, p := prepare(t)
	starting, proceed := make(chan struct{}), make(chan struct{})
	defer close(proceed)
	sb.zygotes.start = func(*zygote) error {
		close(starting)
		<-proceed
		return errors.New("stalled")
	}
	sb.zygotes.retire(sb.zygote)
	ctx, cancel := context.WithCancel(t.Context())
	prepared := make(chan error, 1)
	go func() {
		_, err := sb.Prepare(ctx, sandbox.Spec{})
		prepared <- err
	}()
	<-starting
	if got, err := sb.bash(t, p, "echo ran"), sb.Close(); got != "ran\n" || err != nil {
		t.Errorf("another sandbox gave %q and %v", got, err)
	}
	cancel()
	if err := <-prepared; !errors.Is(err, context.Canceled) {
		t.Errorf("the caller that waited got %v", err)
	}
}

func TestAStoppedZygoteStallsOneCallerOnly(t *testing.T) {
	t.Parallel()
	sb, _ := prepare(t)
	if err := sb.zygote.process.Signal(unix.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	// Each needs a template of its own, and so the zygote.
	prepared := make(chan error)
	for range 2 {
		spec := sandbox.Spec{Mounts: []sandbox.Mount{{Source: t.TempDir(), Target: "/data"}}}
		go func() {
			other, err := sb.Prepare(t.Context(), spec)
			if err == nil {
				err = other.Close()
			}
			prepared <- err
		}()
	}
	var first error
	select {
	case first = <-prepared:
	case <-time.After(15 * time.Second): // less than the wait of the one that stalls
		t.Error("both callers wait")
		defer func() { <-prepared }()
	}
	if err := errors.Join(first, sb.zygote.process.Signal(unix.SIGCONT), <-prepared); err != nil {
		t.Error(err)
	}
}

func TestAKilledZygoteLosesItsSandboxesAndIsReplaced(t *testing.T) {
	backend := New()
	sb, p := prepareOn(t, backend)
	p.Commands, p.Stdout = [][]string{{"bash", "-c", "echo; sleep 20"}}, writerFunc(func() { _ = sb.zygote.process.Kill() })
	_, err := sb.Run(t.Context(), p)
	if _, code := refusal.Of(err); code != "sandbox_lost" {
		t.Errorf("got %v", err)
	}
	if next, p := prepareOn(t, backend); next.bash(t, p, "echo ran") != "ran\n" {
		t.Error("the next sandbox does not work")
	}
}
