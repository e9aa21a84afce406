package gate

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"skilld/mounts/internal/guard"
	"skilld/policy"
)

func TestRulesBindAScript(t *testing.T) {
	withAndWithoutPassthrough(t, func(t *testing.T, g *Gate) {
		g.fill(t, ".env", "secret", "open/a", "a", "closed/s", "s", "fixed.key", "k")
		g.script(`
			mkdir -p new/dir; denied put new/dir/a.key x
			denied cat .env
			is $'fixed.key\nnew\nopen' ls -A
			ln -s ../closed open/link; denied cat open/link/s
			ln -s /w/.env alias; denied cat alias
			denied ln .env copy; denied mv .env copy; denied rm .env
			denied chmod 600 fixed.key; denied touch fixed.key; denied truncate -s0 fixed.key
			denied perl -e 'use Fcntl; sysopen(F, "fixed.key", O_RDONLY|O_TRUNC) or die $!'
			exec 3<fixed.key; denied put /proc/self/fd/3 x
			put drop-1 mine; denied cat drop-1; denied mv drop-1 out
			exec 4>drop-2; denied cat /proc/self/fd/4; rm drop-2; denied cat /proc/self/fd/4
			exec 5>moves; mv moves drop-3; denied cat /proc/self/fd/5
			mkdir box; put box/s.pem x; exec 6>>box/s.pem; rm box/s.pem; mv box unboxed; denied cat /proc/self/fd/6
			put one x; ln one drop-4; denied cat drop-4; is x cat one
			cp /bin/true drop-5; denied ./drop-5
			denied put $'\xff\n*.key' x
			fails 'Invalid argument' put .go-fuse-epoll-hack x
		`).run(t)
		g.expect(t, "new/dir/a.key", "", ".env", "secret", "fixed.key", "k", "copy", "", "drop-1", "mine\n")
		denials, _ := g.Guard.Denials.Denials()
		want := []guard.Denial{
			{Operation: policy.Write, Path: "/w/new/dir/a.key", Rule: `deny "/**/*.key" (rule 2)`},
			{Operation: policy.Read, Path: "/w/.env", Rule: `deny "/**/.env" (rule 1)`},
			{Operation: policy.Read, Path: "/w/closed/s", Rule: `deny "/w/closed/**" (rule 1)`},
		}
		if len(denials) < len(want) || !slices.Equal(denials[:len(want)], want) {
			t.Errorf("the denials are %v; want them to start with %v", denials, want)
		}
	}, "deny rw /**/.env /w/closed/**", "deny w /**/*.key", "deny r /w/drop-* /w/box/*.pem")
}

func TestProtectedPaths(t *testing.T) {
	g := newGate(t)
	g.Guard.ReadOnlyTrees, g.Guard.Pinned, g.Guard.Hidden = []string{"/w/a/skills", "/w/b/absent"}, []string{"/w/pin"}, []string{"/w/state"}
	g.fill(t, "a/skills/s", "s", "pin", "p", "state/token", "t")
	g.script(`
		is $'a\npin' ls
		fails 'No such file' cat state/token; denied mkdir state
		fails Read-only put a/skills/s x; fails busy mv a c
		fails busy ln -s elsewhere b; mkdir b; fails Read-only mkdir b/absent
		fails busy rm pin; put pin changed
	`).run(t)
	g.expect(t, "a/skills/s", "s", "pin", "changed\n", "state/token", "t")

	g.Guard.ReadOnly = true
	g.script(`is s cat a/skills/s; fails Read-only put new x; fails Read-only put pin x`).run(t)
	g.expect(t, "new", "", "pin", "changed\n")
}

func TestSingleFile(t *testing.T) {
	g := newGate(t, "deny r /w")
	g.fill(t, "log", "a\n")
	file := &Gate{Source: filepath.Join(g.Source, "log"), Target: "/w", Guard: g.Guard, Budget: g.Budget}
	file.script(`echo b >> /w; denied cat /w`).run(t)
	g.expect(t, "log", "a\nb\n")
}

func TestLongListingWithMostLeftOut(t *testing.T) {
	g := newGate(t, "allow r /w /w/*00", "deny r /**")
	g.script(`touch {1000..2999}; is 20 eval 'ls | wc -l'`).run(t)
}

func TestFoldersNestedPastThePathLimit(t *testing.T) {
	newGate(t).script(`
		long=$(printf %0250d 0); mkdir $long; put $long/f x; cd $long
		for i in {1..20}; do mkdir /w/new; mv /w/$long /w/new; mv /w/new /w/$long; done
		fails 'too long' cat f`).run(t)
}

func TestOnlyTheListedSpellingOfANamePasses(t *testing.T) {
	g := newGate(t)
	g.fill(t, ".env", "x", "both", "x", "BOTH", "x")
	h, err := openHost(g.Source)
	must(t, err)
	defer h.close()
	// A folder that ignores case would find .ENV, and Lookup would then ask.
	for name, want := range map[string]error{".env": nil, "both": nil, "BOTH": nil, ".ENV": unix.EACCES} {
		if _, got := checkSpelling(h.root, name); !errors.Is(got, want) {
			t.Errorf("%s gave %v; want %v", name, got, want)
		}
	}
}

func TestChangesOnTheHostChangeNoVerdict(t *testing.T) {
	withAndWithoutPassthrough(t, func(t *testing.T, g *Gate) {
		g.fill(t, "dir/a", "a", "held", "h", "grows", "1", "replaced", "old", "closed/s", "s")
		d := g.converse(t, `
			is a cat dir/a; is 1 cat grows; exec 3<held 4<replaced; cd dir
			pause
			fails '' cat secret; fails '' cat a; fails '' put new x; fails '' chmod 600 /proc/self/fd/3
			is 12 cat /w/grows; is new cat /w/replaced; is old cat <&4`)
		d.awaitPause()
		at := func(p string) string { return filepath.Join(g.Source, p) }
		must(t, os.Rename(at("dir"), at("closed/dir")))
		must(t, os.Rename(at("held"), at("closed/held")))
		must(t, os.Remove(at("replaced")))
		g.fill(t, "closed/dir/secret", "s", "grows", "12", "replaced", "new")
		d.finish()
		g.expect(t, "closed/dir/new", "")
	}, "deny rw /w/closed/**")
}

func TestSymlinkSwapGainsNothing(t *testing.T) {
	g, outside := newGate(t, "deny rw /w/closed/**"), newGate(t)
	g.fill(t, "a/f", "open\n", "b/f", "open\n", "c", "open\n", "d", "open\n", "closed/f", "SECRET\n")
	outside.fill(t, "f", "SECRET\n")
	at := func(p string) string { return filepath.Join(g.Source, p) }
	for name, target := range map[string]string{"a": "closed", "b": outside.Source, "c": "closed/f", "d": outside.Source + "/f"} {
		must(t, os.Symlink(target, at(name+".link")))
	}
	run := g.script(`
		for i in {1..150}; do for f in a/f b/f c d; do
			{ read -r line <$f && echo "$line"; echo open >>$f; : >${f%/f}/new; } 2>/dev/null || true
		done; done`).start(t)
	var stop atomic.Bool
	swapped := make(chan error)
	go func() {
		var err error
		for i := 0; err == nil && !stop.Load(); i++ {
			name := string("abcd"[i%4])
			err = unix.Renameat2(unix.AT_FDCWD, at(name), unix.AT_FDCWD, at(name+".link"), unix.RENAME_EXCHANGE)
		}
		swapped <- err
	}()
	out, _, err := run()
	stop.Store(true)
	must(t, <-swapped)
	must(t, err)
	if strings.Contains(out, "SECRET") || !strings.Contains(out, "open") {
		t.Errorf("read the secret %d times, and the open file %d times", strings.Count(out, "SECRET"), strings.Count(out, "open"))
	}
	g.expect(t, "closed/f", "SECRET\n", "closed/new", "")
	outside.expect(t, "f", "SECRET\n", "new", "")
}

func TestFileSwappedForAFIFODoesNotBlock(t *testing.T) {
	g := newGate(t)
	g.fill(t, "f", "x")
	d := g.converse(t, `is x cat f; pause; dd if=f iflag=nonblock status=none; test -p f; put alive yes`)
	d.awaitPause()
	must(t, os.Remove(filepath.Join(g.Source, "f")))
	must(t, unix.Mkfifo(filepath.Join(g.Source, "f"), 0o644))
	d.finish()
	g.expect(t, "alive", "yes\n")
}
