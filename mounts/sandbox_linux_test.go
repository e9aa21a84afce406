package mounts

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"skilld/images"
	"skilld/policy"
	"skilld/sandbox"
	"skilld/sandbox/native"
)

var (
	backend   = native.New()
	hostImage = sync.OnceValues(func() (*images.Image, error) { return images.Host(nil) })
)

func TestMain(m *testing.M) {
	status := m.Run()
	backend.Close()
	os.Exit(status)
}

// need skips a test that this host cannot run.
func need(t *testing.T, gate bool) {
	t.Helper()
	features, err := backend.Features(t.Context())
	if err == nil && gate {
		err = features.Views
	}
	if err != nil && os.Getenv("CI") == "true" && os.Geteuid() == 0 {
		t.Fatal(err)
	}
	if err != nil {
		t.Skip(err)
	}
}

// run runs a command in a real sandbox, and returns its output.
func run(t *testing.T, p *Plan, stdin string, command ...string) string {
	t.Helper()
	mounts, err := p.Mounts()
	check(t, err)
	return runMounts(t, mounts, stdin, command...)
}

func runMounts(t *testing.T, mounts []sandbox.Mount, stdin string, command ...string) string {
	t.Helper()
	var stdout bytes.Buffer
	if err := prepare(t, mounts)(t.Context(), strings.NewReader(stdin), &stdout, command...); err != nil {
		t.Fatalf("%v\n%s", err, &stdout)
	}
	return stdout.String()
}

// prepare makes a sandbox. The function that it returns runs a command there, and closes it.
func prepare(t *testing.T, mounts []sandbox.Mount) func(context.Context, io.Reader, io.Writer, ...string) error {
	t.Helper()
	image, err := hostImage()
	check(t, err)
	root := sandbox.Image{Entries: append(slices.Clip(image.Root.Entries), sandbox.Entry{Path: "/mnt/skills"})}
	sb, err := backend.Prepare(t.Context(), sandbox.Spec{Image: root, Mounts: mounts})
	check(t, err)
	return func(ctx context.Context, stdin io.Reader, stdout io.Writer, command ...string) error {
		defer sb.Close()
		var stderr bytes.Buffer
		result, err := sb.Run(ctx, sandbox.Process{
			Commands: [][]string{command}, Env: image.Env, Dir: WorkspaceDir,
			Stdin: stdin, Stdout: stdout, Stderr: &stderr,
			Limits: sandbox.Limits{Timeout: time.Minute, Memory: 256 << 20, CPUs: 1, PIDs: 64, Disk: 64 << 20},
		})
		if err == nil && result.Status != sandbox.OK {
			err = fmt.Errorf("%+v\n%s", result, &stderr)
		}
		return err
	}
}

// useFallbacks does what a backend that cannot map ownership does.
func useFallbacks(mounts []sandbox.Mount) {
	for i, m := range mounts {
		if m.Fallback != nil {
			mounts[i].View = m.Fallback()
		}
	}
}

func TestProtectionHoldsInASandbox(t *testing.T) {
	for _, way := range []string{"plain", "gate", "fallback"} {
		t.Run(way, func(t *testing.T) {
			need(t, way != "plain")
			h := newTree(t, "a/skills/on/x.py", "a/skills/off/SECRET", "lib/real/y.py", "hop -> lib", "a/skills/linked -> ../../hop/real",
				"etc/conf.yaml", "conf -> etc/conf.yaml", "k/[SECRET]", "state/SECRET", "d/data/f", "m/point/", "free/")
			kept := []string{"a", "lib", "hop", "etc", "conf", "k", "state", "d", "m"}
			before := h.dump(t, kept...)
			mounts, err := h.plan(t, Layout{
				Dir: "@", ForceGate: way == "gate",
				Skills: []Skill{
					{"@/a/skills/on", "/mnt/skills/p/on", true}, {"@/a/skills/off", "/mnt/skills/p/off", false},
					{"@/lib/real", "/mnt/skills/p/linked", true},
				},
				Mounts:    []Mount{{"@", "/again", false}, {"@/d/data", WorkspaceDir + "/m/point", false}},
				Protected: []Protected{{Host: "@/a/skills"}, {Host: "@/a/skills/linked"}, {Host: "@/conf"}, {Host: "@/k/[SECRET]", As: Secret}},
			}).Mounts()
			check(t, err)
			if way == "fallback" {
				useFallbacks(mounts)
			}
			got := runMounts(t, mounts, "", "bash", "-c", `
				for p in a a/skills a/skills/on lib lib/real hop etc etc/conf.yaml conf k 'k/[SECRET]' state d d/data m m/point; do
					mv -T "$p" moved && echo "moved $p"
					ln -s evil free/l; mv -T free/l "$p" && echo "replaced $p"; rm -f free/l
				done 2>/dev/null
				for p in a/skills/new a/skills/on/x.py a/skills/off/new lib/real/y.py conf 'k/[SECRET]' state/new /mnt/skills/p/on/x.py /mnt/skills/new; do
					echo evil >> "$p" && echo "wrote $p"
					ln -L "$p" free/hard && echo "linked $p"
				done 2>/dev/null
				rm -rf a lib hop etc conf k state m 2>/dev/null
				grep -rs SECRET . /again /mnt/skills
				ls /mnt/skills/p; cat /mnt/skills/p/linked/y.py; echo; cat m/point/f; echo ok > free/new`)
			if want := "linked\non\nlib/real/y.py\nd/data/f"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			if after := h.dump(t, kept...); !slices.Equal(before, after) {
				t.Errorf("the host changed:\n%q\n%q", before, after)
			}
			if made := h.dump(t, "free/new"); len(made) != 1 {
				t.Errorf("an allowed write did not reach the host")
			}
		})
	}
}

func TestNestedSkillsInASandbox(t *testing.T) {
	for way, force := range map[string]bool{"plain": false, "gate": true} {
		t.Run(way, func(t *testing.T) {
			need(t, force)
			h := newTree(t, "s/out/x", "s/out/off/no", "s/out/off/in/y", "s/out/far -> @/far", "far/z", "s/two/off/no", "s/two/t", "s/two/l -> t")
			p := h.plan(t, Layout{SkillsPath: "/s", ForceGate: force, Skills: []Skill{
				{"@/s/out", "/s/out", true}, {"@/s/out/off", "/s/out/off", false}, {"@/s/out/off/in", "/s/out/off/in", true},
				{"@/far", "/s/out/far", true}, {"@/s/two", "/s/two", true}, {"@/s/two/off", "/s/two/off", false},
			}})
			got := run(t, p, "", "bash", "-c", "find /s -type f | sort; cat /s/two/l /s/out/x")
			if want := "/s/out/far/z\n/s/out/off/in/y\n/s/out/x\n/s/two/t\ns/two/ts/out/x"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestSkillsPathExistsWithNoSkill(t *testing.T) {
	need(t, false)
	if got := run(t, newTree(t).plan(t, Layout{}), "", "ls", "-A", "/mnt/skills"); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestOneGateServesAllSkills(t *testing.T) {
	need(t, true)
	h := newTree(t, "s/0/.env", "s/1/data")
	check(t, os.WriteFile(h.at("s/1/tool"), []byte("#!/bin/sh\necho ran\n"), 0o700))
	if os.Geteuid() == 0 {
		check(t, os.Chown(h.at("s/1"), 4321, 4321))
		check(t, os.Chown(h.at("s/1/tool"), 4321, 4321))
	}
	l := Layout{Rules: rules(t, "deny read /**/.env", "deny read /mnt/skills/p/2/**")}
	for i := range 300 {
		name := strconv.Itoa(i)
		h.make(t, "s/"+name+"/SKILL.md")
		l.Skills = append(l.Skills, Skill{"@/s/" + name, "/mnt/skills/p/" + name, true})
	}
	p := h.plan(t, l)
	got := run(t, p, "", "bash", "-c", `cd /mnt/skills/p; grep -c ' /mnt/skills' /proc/self/mounts
		ls | wc -l; cat */SKILL.md | grep -o SKILL | wc -l; ls -A 0; cat 0/.env 2>&1; 1/tool`)
	if want := "1\n299\n299\nSKILL.md\ncat: 0/.env: Permission denied\nran\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	want := []Denial{{Operation: policy.Read, Path: "/mnt/skills/p/0/.env", Rule: `deny "/**/.env" (rules.yaml:1)`}}
	if denials, _ := p.Denials(); !slices.Equal(denials, want) {
		t.Errorf("got %v, want %v", denials, want)
	}
}

func TestClosingDenyLetsAScriptStart(t *testing.T) {
	need(t, true)
	h := newTree(t, "s/x", "d/f", "state/w/work/closed", "state/w/work/a/b/")
	p := h.plan(t, Layout{
		Skills: []Skill{{"@/s", "/mnt/skills/p/s", true}},
		Mounts: []Mount{{"@/d", WorkspaceDir + "/a/b", false}},
		Rules:  rules(t, "allow read /mnt/skills/p/s/** W/a/b/**", "allow write "+OutputsDir+"/*.md", "deny read,write /**"),
	})
	got := run(t, p, "", "bash", "-c", `pwd; cat /mnt/skills/p/s/x a/b/f; echo > /tmp/t; echo > ../outputs/r.md; cat closed 2>&1; true`)
	if want := WorkspaceDir + "\ns/xd/fcat: closed: Permission denied\n"; got != want || len(h.dump(t, "state/w/outputs/r.md")) != 1 {
		t.Errorf("got %q, want %q and r.md", got, want)
	}
}

func TestSingleFileMounts(t *testing.T) {
	need(t, true)
	h := newTree(t, "open", "closed", "log")
	p := h.plan(t, Layout{
		Mounts: []Mount{{"@/open", WorkspaceDir + "/in/open", false}, {"@/closed", "/closed", false}, {"@/log", "/log", true}},
		Rules:  rules(t, "deny read /closed /log"),
	})
	got := run(t, p, "", "bash", "-c", "cat in/open /closed 2>&1; printf + >> /log")
	if log, _ := os.ReadFile(h.at("log")); got != "opencat: /closed: Permission denied\n" || string(log) != "log+" {
		t.Errorf("got %q, and %q on the host", got, log)
	}
}

func TestAScriptCanAppendToAnUpload(t *testing.T) {
	need(t, false)
	p := newTree(t).plan(t, Layout{})
	_, err := p.Write(UploadsDir+"/new/f", strings.NewReader("a"), 1)
	check(t, err)
	snapshot := p.Snapshot()
	run(t, p, "", "bash", "-c", "cd ..; printf b >> uploads/new/f; cp uploads/new/f outputs/")
	if files, _ := snapshot.Changed(); len(files) != 1 || files[0].Path != OutputsDir+"/f" || files[0].Size != 2 {
		t.Errorf("got %+v", files)
	}
}
