package gate

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"skilld/internal/budget"
	"skilld/sandbox"
)

func TestRootGivesNoMoreThanTheOwnerHas(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can serve another user's folder")
	}
	for _, owner := range []int{0, 4242} {
		g := newGate(t)
		at := func(p string) string { return filepath.Join(g.Source, p) }
		g.fill(t, "mine", "m", "setuid", "s", "theirs", "t", "shared", "s", "closed/f", "f")
		must(t, unix.Mknod(at("zero"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 5))))
		for p, f := range map[string]struct{ uid, mode int }{
			".": {owner, 0o700}, "mine": {owner, 0o600}, "setuid": {owner, 0o4755},
			"theirs": {77, 0o600}, "shared": {77, 0o644}, "closed": {77, 0o700},
		} {
			must(t, os.Chown(at(p), f.uid, f.uid))
			must(t, unix.Chmod(at(p), uint32(f.mode)))
		}
		g.script(`
			is m cat mine; is s cat shared
			denied cat theirs; denied put shared x; denied cat closed/f
			fails 'not permitted' chmod 666 shared
			umask 0; put file x; mkdir dir; ln -s file link; mkfifo fifo
			chown "$(id -u):$(id -g)" file; fails '' chown 0 file
			fails 'not permitted' chmod u+s file; fails 'not permitted' chmod g+s file
			fails 'not permitted' perl -e 'use Fcntl; sysopen(F, "new", O_WRONLY|O_CREAT, 04755) or die $!'
			fails '' mknod whiteout c 0 0; fails '' head -c1 zero
			: >> setuid
		`).run(t)
		for p, mode := range map[string]uint32{"file": 0o666, "dir": 0o777, "link": 0o777, "fifo": 0o666, "setuid": 0o755} {
			var st unix.Stat_t
			must(t, unix.Lstat(at(p), &st))
			if int(st.Uid) != owner || int(st.Gid) != owner || st.Mode&0o7777 != mode {
				t.Errorf("%s is %d:%d with mode %o; want %d and %o", p, st.Uid, st.Gid, st.Mode&0o7777, owner, mode)
			}
		}
		g.expect(t, "shared", "s", "new", "", "whiteout", "")
	}
}

// The native sandbox stops these before they reach the gate, so ask it directly.
func TestGateItselfRefusesPrivilegedFiles(t *testing.T) {
	g := newGate(t)
	g.fill(t, "f", "x")
	h, err := openHost(g.Source)
	must(t, err)
	defer h.close()
	fs, err := newFileSystem(g, h, -1, fuse.Owner{Uid: 1000, Gid: 1000})
	must(t, err)
	defer fs.close()
	root := fuse.InHeader{NodeId: fuse.FUSE_ROOT_ID}
	var f fuse.EntryOut
	fs.Lookup(nil, &root, "f", &f)
	set := func(in fuse.SetAttrInCommon) fuse.Status {
		in.NodeId = f.NodeId
		return fs.SetAttr(nil, &fuse.SetAttrIn{SetAttrInCommon: in}, &fuse.AttrOut{})
	}
	mknod := func(mode uint32) fuse.Status {
		return fs.Mknod(nil, &fuse.MknodIn{InHeader: root, Mode: mode}, "new", &fuse.EntryOut{})
	}
	for name, got := range map[string]fuse.Status{
		"chmod u+s":     set(fuse.SetAttrInCommon{Valid: fuse.FATTR_MODE, Mode: 0o4755}),
		"chmod g+s":     set(fuse.SetAttrInCommon{Valid: fuse.FATTR_MODE, Mode: 0o2755}),
		"chown":         set(fuse.SetAttrInCommon{Valid: fuse.FATTR_UID}),
		"chgrp":         set(fuse.SetAttrInCommon{Valid: fuse.FATTR_GID}),
		"create setuid": fs.Create(nil, &fuse.CreateIn{InHeader: root, Mode: 0o4755}, "new", &fuse.CreateOut{}),
		"mknod setuid":  mknod(unix.S_IFREG | 0o4755),
		"mknod device":  mknod(unix.S_IFCHR | 0o666),
	} {
		if got != fuse.EPERM {
			t.Errorf("%s gave %v", name, got)
		}
	}
	g.expect(t, "new", "")
}

func TestProcIsNoSource(t *testing.T) {
	if _, err := openHost("/proc"); !errors.Is(err, unix.EACCES) {
		t.Errorf("got %v", err)
	}
}

func TestThreadIsGivenBackAsItWas(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	credentials := func() (lines string) {
		status, err := os.ReadFile("/proc/thread-self/status")
		must(t, err)
		for line := range strings.Lines(string(status)) {
			if strings.Contains("Uid Gid Gro Cap", line[:3]) {
				lines += line
			}
		}
		return lines
	}
	before := credentials()
	restore, err := actAs(fuse.Owner{Uid: 4242, Gid: 4242})
	must(t, err)
	during := credentials()
	must(t, restore())
	if after := credentials(); after != before || (during != before) != (os.Geteuid() == 0) {
		t.Errorf("before:\n%sduring:\n%safter:\n%s", before, during, after)
	}
}

func TestDescriptorsAreBoundedAndGivenBack(t *testing.T) {
	count := func() (int, int) {
		fds, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(fds), runtime.NumGoroutine()
	}
	g := newGate(t)
	g.fill(t, "f", "x")
	g.script(`true`).run(t)
	fds, goroutines := count()

	// Each child stays below its own limit, so only the gate's can stop them.
	// The run then ends with files open and a lock awaited.
	g.script(`
		exec 3<f; flock -s 3; flock f true &
		fails 'Too many open files' perl -e 'for (1..10) {
			my @held; open($held[$_], "<", "f") or die $! for 0..499;
			if (fork) { wait; exit($? >> 8) }
		}'`).run(t)
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		nowFDs, nowGoroutines := count()
		if nowFDs <= fds && nowGoroutines <= goroutines && budget.Descriptors.Held()+nodePool().Held()+watchPool().Held()+instancePool().Held() == 0 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("descriptors went from %d to %d, and goroutines from %d to %d", fds, nowFDs, goroutines, nowGoroutines)
		}
	}
}

func TestPanicFailsTheRun(t *testing.T) {
	g := newGate(t)
	g.Guard.Roots = []string{} // the first verdict panics
	_, result, err := g.script(`cat f || true; sleep 60`).start(t)()
	if err == nil || !strings.Contains(err.Error(), "internal fault") || result.Status == sandbox.OK {
		t.Errorf("got %+v, %v", result, err)
	}
}
