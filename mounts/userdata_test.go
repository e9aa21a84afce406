package mounts

import (
	"os"
	"slices"
	"strings"
	"testing"

	"skilld/sandbox"
)

// sharing completes l with a workspace whose three folders can share a mount.
func (h tree) sharing(t *testing.T, l Layout) Layout {
	h.make(t, "state/w/data/workspace/", "state/w/data/uploads/", "state/w/data/outputs/")
	l = h.layout(l)
	w, data := &l.Workspace, h.at("state/w/data")
	l.ShareUserData, w.UserData, w.Work, w.Uploads, w.Outputs = true, data, data+"/workspace", data+"/uploads", data+"/outputs"
	return l
}

func describeUserData(mounts []sandbox.Mount) string {
	var parts []string
	for _, m := range mounts {
		if rest, ok := strings.CutPrefix(m.Target, UserData); ok {
			parts = append(parts, "."+rest+map[bool]string{false: ":ro"}[m.Writable]+map[bool]string{true: ":gate"}[m.View != nil])
		}
	}
	return strings.Join(slices.Sorted(slices.Values(parts)), " ")
}

func TestWhichFoldersShareAMount(t *testing.T) {
	const apart = "./outputs ./uploads ./workspace"
	for _, c := range []struct {
		want string
		Layout
	}{
		{".", Layout{}},
		{".:gate", Layout{ForceGate: true}},
		{".:gate", Layout{Rules: rules(t, "deny write "+OutputsDir+"/*.exe")}},
		{". ./uploads:ro", Layout{Rules: rules(t, "deny write "+UploadsDir+"/**")}},
		{"./outputs ./uploads:ro ./workspace", Layout{Rules: rules(t, "allow write W/** "+OutputsDir+"/**", "deny write /**")}},
		{". ./uploads:gate", Layout{Rules: rules(t, "deny read,write "+UploadsDir+"/**")}},
		{"./outputs:ro ./uploads:ro ./workspace", Layout{Rules: rules(t, "allow write W/**", "deny write /**")}},
		{". ./workspace", Layout{Dir: "@/dir"}},
		{". ./workspace/f:ro", Layout{Mounts: []Mount{{"@/dir/f", WorkspaceDir + "/f", false}}}},
		{". ./workspace ./workspace/f:ro", Layout{Mounts: []Mount{{"@/dir/f", WorkspaceDir + "/f", false}}, Rules: rules(t, "deny write W/f/**")}},
		{"./more " + apart, Layout{Mounts: []Mount{{"@/dir", UserData + "/more", true}}}},
		{apart + " ./workspace/token:ro", Layout{Protected: []Protected{{Host: "@/state/w/data/workspace/token", As: Secret}}}},
	} {
		h := newTree(t, "dir/f", "state/w/data/workspace/token")
		l := h.sharing(t, c.Layout)
		plan, err := New(l)
		check(t, err)
		mounts, err := plan.Mounts()
		check(t, err)
		// A pin lies under the cover of the token.
		mounts = slices.DeleteFunc(mounts, func(m sandbox.Mount) bool { return m.Kind == sandbox.Pin })
		if got := describeUserData(mounts); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.Layout, got, c.want)
		}
		if !l.Attachable() {
			continue
		}
		ahead, early := planAhead(t, l)
		late, ok := ahead.Attach(l.Workspace)
		if got := describeUserData(append(early, late...)); ok != (c.Protected == nil) || ok && got != c.want {
			t.Errorf("%+v: attached %q (%v), want %q", c.Layout, got, ok, c.want)
		}
	}
}

func TestASymlinkInPlaceOfAFolderLeadsNowhereOnTheHost(t *testing.T) {
	h := newTree(t, "state/w/home-guarded/token", "file")
	l := h.sharing(t, Layout{Mounts: []Mount{{"@/file", UploadsDir + "/point", false}}})
	before := h.dump(t, "state/w/home-guarded")
	for _, target := range []string{"../home-guarded", h.at("state/w/home-guarded")} {
		check(t, os.Remove(l.Workspace.Uploads))
		check(t, os.Symlink(target, l.Workspace.Uploads))
		plan, err := New(l)
		check(t, err)
		_, mountErr := plan.Mounts()
		_, readErr := plan.Open(UploadsDir + "/token")
		_, _ = plan.Write(UploadsDir+"/new", strings.NewReader(""), 1) // it may land in the sandbox's /tmp
		if codeOf(mountErr) != "mount_point_taken" || readErr == nil || !slices.Equal(before, h.dump(t, "state/w/home-guarded")) {
			t.Errorf("through %s: %v, %v", target, mountErr, readErr)
		}
	}
}

func TestNoFolderLiesOnASharedMountThatIgnoresCase(t *testing.T) {
	h := newTree(t, "state/w/DATA/") // what such a volume seems to have
	l := h.sharing(t, Layout{Rules: rules(t, "deny write "+UploadsDir+"/**")})
	plan, err := New(l)
	check(t, err)
	mounts, err := plan.Mounts()
	check(t, err)
	ahead, _ := planAhead(t, l)
	if _, attached := ahead.Attach(l.Workspace); attached || describeUserData(mounts) != "./outputs ./uploads:ro ./workspace" {
		t.Errorf("got %q; attached: %v", describeUserData(mounts), attached)
	}
}
