package testengine

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// daemon is an engine's process.
type daemon struct {
	process *os.Process
	done    chan struct{}
}

func startDaemon(command []string, logFile string) (*daemon, error) {
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, attributes()
	started, done := make(chan error), make(chan struct{})
	go func() {
		// The parent-death signal comes when this thread ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait()
		close(done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return &daemon{cmd.Process, done}, nil
}

func (d *daemon) ended() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

func (d *daemon) stop() {
	_ = d.process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(30*time.Second, func() { _ = d.process.Kill() }).Stop()
	<-d.done
}
