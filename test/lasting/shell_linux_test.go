package lasting

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skilld/client"
)

// terminal is what a person has.
type terminal struct {
	t             *testing.T
	master, slave *os.File
	unread        string
}

func (s *site) onTerminal(cmd *exec.Cmd) *terminal {
	t := s.t
	fd := must(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))(t)
	must(0, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))(t)
	slave := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(fd, unix.TIOCGPTN))(t)), os.O_RDWR|unix.O_NOCTTY, 0))(t)
	term := &terminal{t: t, master: os.NewFile(uintptr(fd), "master"), slave: slave}
	term.resize(30, 100)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = slave, slave, slave, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(0, cmd.Start())(t)
	t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), slave.Close(), term.master.Close() })
	return term
}

func (term *terminal) resize(rows, columns uint16) {
	must(0, unix.IoctlSetWinsize(int(term.slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))(term.t)
}

// press types keys, and reads on until the text appears.
func (term *terminal) press(keys, text string) {
	term.t.Helper()
	must(term.master.WriteString(keys))(term.t)
	_ = term.master.SetReadDeadline(time.Now().Add(time.Minute))
	for buffer := make([]byte, 4096); !strings.Contains(term.unread, text); {
		n, err := term.master.Read(buffer)
		if term.unread += string(buffer[:n]); err != nil {
			term.t.Fatalf("after %q, no %q in %q: %v", keys, text, term.unread, err)
		}
	}
	_, term.unread, _ = strings.Cut(term.unread, text)
}

func TestShell(t *testing.T) {
	for _, way := range []string{"local", "daemon", "session"} {
		t.Run(way, func(t *testing.T) {
			s := serve(t, sessionsOn, twoSkills)
			cmd := s.Command("shell", "--skill", "plain")
			switch way {
			case "daemon":
				cmd = s.remote("shell", "--skill", "plain")
			case "session":
				cmd = s.remote("shell", "--session", s.open(client.SessionRequest{Skill: "plain"}).ID)
			}
			term := s.onTerminal(cmd)
			term.press("", "$ ")
			term.press("stty size; ls /dev/pts | xargs; echo $SKILL_DIR\r", "30 100\r\n0 ptmx\r\n/mnt/skills/public/plain")
			term.resize(40, 90)
			term.press("until [ \"$(stty size)\" != '30 100' ]; do sleep .05; done; stty size\r", "40 90")
			term.press("sh -c 'echo $((6*7)); exec sleep 100'\r", "42")
			term.press("\x1a", "Stopped")
			term.press("fg\r", "sleep 100'\r\n")
			time.Sleep(300 * time.Millisecond) // bash prints the job's name before it hands over the terminal
			term.press("\x03", "$ ")
			term.press("echo status $?; exit 5\r", "status 130")
			_ = cmd.Wait()
			if state := must(unix.IoctlGetTermios(int(term.slave.Fd()), unix.TCGETS))(t); cmd.ProcessState.ExitCode() != 5 || state.Lflag&unix.ECHO == 0 {
				t.Errorf("%v, and the terminal's flags are %o", cmd.ProcessState, state.Lflag)
			}
		})
	}
}

func TestATerminalNeedsTheRightToRunCommands(t *testing.T) {
	s := serve(t, "skills: {plain: {commands: false}}\n", twoSkills)
	out, _ := s.remote("shell", "--skill", "plain").CombinedOutput()
	s.contains(string(out), "commands are off")
	for _, request := range []client.Request{{Skill: "plain", Script: "look"}, {Command: "/mnt/skills/public/plain/scripts/look.sh", DetectSkill: true}} {
		request.Terminal = &client.Terminal{}
		s.refused(errorOf(s.Execute(t.Context(), request)), "invalid_request", "terminal")
	}
	if result := must(s.Execute(t.Context(), client.Request{Command: "tty; stty size; cat", Terminal: &client.Terminal{}}))(t); result.Stdout != "/dev/pts/0\r\n24 80\r\n" {
		t.Errorf("got %+v", result)
	}
}

func TestATerminalThatOutlastsACommandCountsAsASession(t *testing.T) {
	s := serve(t, "sessions: {max: 1}\n", nil)
	long := client.Request{Command: "sleep 1000", Terminal: &client.Terminal{}}
	short := client.Request{Command: "true", Terminal: &client.Terminal{}}
	open := s.open(client.SessionRequest{})
	s.refused(errorOf(s.Execute(t.Context(), short)), "session_limit", "timeout of at most")
	open.send(short)
	must(0, s.EndSession(t.Context(), open.ID))(t)

	run := must(s.Submit(t.Context(), long, ""))(t)
	s.Eventually("the terminal", func() bool {
		return must(s.Run(t.Context(), run.ID, client.RunOptions{}))(t).State == client.StateRunning
	})
	s.refused(errorOf(s.OpenSession(t.Context(), client.SessionRequest{})), "session_limit")
	s.refused(errorOf(s.Execute(t.Context(), short)), "session_limit")
	short.Limits.Timeout = "20s"
	must(s.Execute(t.Context(), short))(t)

	s.reload(baseConfig)
	if run = must(s.Run(t.Context(), run.ID, client.RunOptions{Wait: time.Minute}))(t); run.Status != client.StatusCanceled {
		t.Errorf("with sessions off, it is %+v", run)
	}
}
