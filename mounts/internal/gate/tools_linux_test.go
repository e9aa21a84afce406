package gate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"
)

func TestToolsWork(t *testing.T) {
	for name, c := range map[string]struct{ needs, script string }{
		"git": {"git", `
			git init -q r; cd r; git config user.name a; git config user.email a@example.com
			mkdir d; seq 1000 > d/f; git add .; git commit -qm one; git mv d e; git commit -qm two
			git gc -q; git fsck; git clone -q . ../c; is '' git -C ../c status --short; cmp e/f ../c/e/f`},
		"tar": {"tar", `
			mkdir -p s/d; put s/d/f x; ln s/d/f s/hard; ln -s d/f s/soft; chmod 400 s/d/f; touch -d 2001-02-03 s/d/f
			tar cf s.tar s; mkdir o; tar xpf s.tar -C o; tar df s.tar -C o; is '2 400' stat -c '%h %a' o/s/hard
			cp -a s copy; rm -rf s o copy; is s.tar ls`},
		"program": {"bash", `
			cp /bin/echo e; is hi ./e hi; cat /bin/false > e; fails '' ./e
			printf '#!/bin/sh\necho ran' > s; chmod +x s; is ran ./s`},
		"fifo": {"mkfifo", `mkfifo p; echo hi > p & is hi cat p; exec 3<>p; rm p; is fifo stat -L -c %F /proc/self/fd/3`},
		"holes": {"fallocate", `
			head -c 65536 /dev/urandom > f; fallocate -p -o 0 -l 8192 f; cmp -n 8192 f /dev/zero; cp --sparse=auto f g; cmp f g`},
		"unlinked": {"bash", `
			exec 3<>f; rm f; echo kept >&3; chmod 600 /proc/self/fd/3; is kept cat /proc/self/fd/3; is '' ls -A`},
		"venv": {"python3", `python3 -m venv --without-pip v; is /w/v v/bin/python -c 'import sys; print(sys.prefix)'`},
		"sqlite": {"python3", `
			for mode in delete wal; do
				python3 -c "import sqlite3; sqlite3.connect('$mode').executescript('pragma journal_mode=$mode; create table t(n)')"
				insert $mode & insert $mode; wait $!; is '100 ok' rows $mode
			done`},
		"mmap and sockets": {"python3", `python3 -c '
import mmap, os, socket
with open("m", "w+b") as f:
    f.truncate(1 << 20)
    with mmap.mmap(f.fileno(), 0) as m:
        if os.fork() == 0:
            m[-2:] = b"hi"
            os._exit(0)
        os.wait()
        assert m[-2:] == b"hi"
        with open(os.open("m", os.O_WRONLY), "wb") as w:
            assert m[0] == 0
            w.write(b"x")
        assert m[0] == ord("x")
assert open("m", "rb").read()[-2:] == b"hi"
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("sock"); server.listen(); client.connect("sock"); client.send(b"hi")
assert server.accept()[0].recv(2) == b"hi"'`},
		"record locks": {"python3", `python3 -c '
import fcntl, os, signal
def free():
    if os.fork() == 0:
        try: fcntl.lockf(os.open("l", os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError: os._exit(1)
        os._exit(0)
    return os.wait()[1] == 0
a, b = os.open("l", os.O_CREAT | os.O_RDONLY), os.open("l", os.O_RDWR)
fcntl.lockf(a, fcntl.LOCK_SH); fcntl.lockf(b, fcntl.LOCK_EX)
assert not free()
if os.fork() == 0:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    fcntl.lockf(b, fcntl.LOCK_EX)
    os._exit(0)
assert os.wait()[1] == signal.SIGALRM
os.close(os.open("l", os.O_RDONLY))
assert free()
fcntl.lockf(a, fcntl.LOCK_SH)
assert not free()
os.close(a)
assert free()
c = os.open("l", os.O_RDONLY)
fcntl.lockf(c, fcntl.LOCK_SH)
assert not free()
os.close(c)
assert free()'`},
	} {
		t.Run(name, func(t *testing.T) {
			needPrograms(t, c.needs)
			withAndWithoutPassthrough(t, func(t *testing.T, g *Gate) { g.script(sqlite + c.script).run(t) }, "deny rw /**/.env")
		})
	}
}

const sqlite = `
insert() { python3 -c '
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
db.execute("pragma synchronous=off")
for n in range(50): db.execute("insert into t values (?)", (n,))' $1; }
rows() { python3 -c '
import sqlite3, sys
print(*sqlite3.connect(sys.argv[1]).execute("select count(*), (select * from pragma_integrity_check) from t").fetchone())' $1; }
`

func TestLocksHoldBetweenSandboxes(t *testing.T) {
	needPrograms(t, "python3")
	withAndWithoutPassthrough(t, func(t *testing.T, g *Gate) {
		g.fill(t, "flock", "0000", "lockf", "0000")
		g.script(`python3 -c "import sqlite3; sqlite3.connect('db').execute('create table t(n)')"`).run(t)
		count := sqlite + `pause; insert db; python3 -c '
import fcntl, os, time
for name in "flock", "lockf":
    fd, lock = os.open(name, os.O_RDWR), getattr(fcntl, name)
    for _ in range(100):
        lock(fd, fcntl.LOCK_EX)
        n = int(os.pread(fd, 4, 0))
        time.sleep(0.0002)
        os.pwrite(fd, b"%04d" % (n + 1), 0)
        lock(fd, fcntl.LOCK_UN)
        time.sleep(0.0005)
for _ in range(100):
    with open("log", "a") as f: f.write("x")'`
		a, b := g.converse(t, count), g.converse(t, count)
		a.awaitPause()
		b.awaitPause()
		a.resume()
		b.finish()
		a.finish()
		g.expect(t, "flock", "0200", "lockf", "0200", "log", strings.Repeat("x", 200))
		g.script(sqlite + `is '100 ok' rows db`).run(t)
	})
}

func TestLocksHoldAgainstTheHost(t *testing.T) {
	g := newGate(t)
	f, err := os.Create(filepath.Join(g.Source, "l"))
	must(t, err)
	defer f.Close()
	must(t, unix.Flock(int(f.Fd()), unix.LOCK_EX))
	d := g.converse(t, `fails '' flock -n l true; fails '' flock -w 0.05 l true; echo; exec 3<l; flock 3; pause`)
	d.awaitPause()
	must(t, unix.Flock(int(f.Fd()), unix.LOCK_UN))
	d.awaitPause()
	if unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil {
		t.Error("the host took a lock that the script holds")
	}
	d.finish()
}

func TestTwoSandboxesCannotCorruptAWALDatabase(t *testing.T) {
	needPrograms(t, "python3")
	withAndWithoutPassthrough(t, func(t *testing.T, g *Gate) {
		d := g.converse(t, `python3 -uc '
import sqlite3
db = sqlite3.connect("db", isolation_level=None)
db.executescript("pragma journal_mode=wal; create table t(n); insert into t values (0)")
input("\n")
db.execute("insert into t values (0)")'`)
		d.awaitPause()
		// Without passthrough the second is refused.
		want := "2"
		out := g.script(sqlite + `if insert db; then echo joined; fi`).run(t)
		if strings.HasPrefix(out, "joined") {
			want = "52"
		} else if !strings.Contains(out, "unable to open database") {
			t.Error(out)
		}
		d.finish()
		g.script(sqlite + `is '` + want + ` ok' rows db`).run(t)
	})
}

// posixExceptions are the cases of go-fuse's suite that the gate does not pass.
var posixExceptions = map[string]string{
	"XAttr":               "the gate has no extended attributes",
	"XAttrLarge":          "the gate has no extended attributes",
	"Tmpfile":             "an O_TMPFILE file has no path to judge",
	"Fallocate":           "the sandbox refuses to reserve space, on any mount",
	"FallocateKeepSize":   "the sandbox refuses to reserve space, on any mount",
	"FcntlFlockLocksFile": "it wants a process to conflict with its own lock, against POSIX",
}

func TestPosix(t *testing.T) {
	if os.Getenv(roleVariable) == "" {
		withAndWithoutPassthrough(t, func(t *testing.T, g *Gate) {
			out := job{mount: g.mount(), role: "posix", args: []string{"/test", "-test.run=^TestPosix$", "-test.v"}}.run(t)
			if got, want := strings.Count(out, "--- PASS: TestPosix/"), len(posixtest.All)-len(posixExceptions); got != want {
				t.Errorf("%d cases passed; want %d:\n%s", got, want, out)
			}
		}, "deny rw /**/.env")
		return
	}
	for name, test := range posixtest.All {
		t.Run(name, func(t *testing.T) {
			if reason := posixExceptions[name]; reason != "" {
				t.Skip(reason)
			}
			dir := filepath.Join("/w", name)
			must(t, os.Mkdir(dir, 0o755))
			test(t, dir)
		})
	}
}
