package lasting

import (
	"slices"
	"strings"
	"testing"

	"skilld/client"
)

func (s session) upload(name string, mib int) {
	s.t.Helper()
	must(s.WriteFile(s.t.Context(), s.Workspace, name, strings.NewReader(strings.Repeat("x", mib<<20))))(s.t)
}

func (s session) ends(command, status string, hint ...string) {
	s.t.Helper()
	result := s.do(command)
	if result.Status != status {
		s.t.Fatalf("%s: want %s, got %+v", command, status, result)
	}
	s.contains(result.Hint, hint...)
}

func TestASessionPaysForItsOwnWritesAlone(t *testing.T) {
	// The larger workspace is watched, and the other walked.
	for _, files := range []string{"1", "300"} {
		t.Run(files, func(t *testing.T) {
			site := serve(t, sessionsOn, nil)
			must(site.Execute(t.Context(), client.Request{Workspace: "w", Command: "seq " + files + " | xargs touch"}))(t)
			s := site.open(client.SessionRequest{Workspace: "w", Limits: client.Limits{Disk: "5MiB"}})
			s.ends("head -c 3M /dev/zero >own", client.StatusOK)
			must(site.Execute(t.Context(), client.Request{Workspace: "w", Command: "head -c 8M /dev/zero | tee -a 1 own >others"}))(t)
			site.open(client.SessionRequest{Workspace: "w"}).ends("head -c 8M /dev/zero >second", client.StatusOK)
			s.ends("sleep 100 &", client.StatusOK)
			s.upload("uploaded", 8)
			s.upload("uploaded", 7)
			s.ends("head -c 1M /dev/zero >more", client.StatusOK)
			s.ends("head -c 2M /dev/zero >most", client.StatusDiskLimit, "disk limit of 5MiB")
		})
	}
}

func TestAnotherRunHidesNothingOfASession(t *testing.T) {
	s := serve(t, sessionsOn, nil).open(client.SessionRequest{Limits: client.Limits{Disk: "5MiB"}})
	s.do("(until [ -e go ]; do sleep .02; done; head -c 3M /dev/zero | tee a >b) >/dev/null 2>&1 &")
	must(s.Execute(t.Context(), client.Request{Workspace: s.Workspace, Command: "touch go; until [ -s b ]; do sleep .02; done"}))(t)
	s.hasEnded("disk limit")
}

func TestASessionHasTheRoomThatThereIsNow(t *testing.T) {
	site := serve(t, sessionsOn+"workspaces: {quota: 10MiB}\n", nil)
	must(site.Execute(t.Context(), client.Request{Workspace: "w", Command: "head -c 9M /dev/zero >old"}))(t)
	s := site.open(client.SessionRequest{Workspace: "w"})
	s.ends("rm old", client.StatusOK)
	s.ends("head -c 5M /dev/zero >new", client.StatusOK)
	s.ends("head -c 6M /dev/zero >more", client.StatusDiskLimit, "workspaces.quota")
	s.hasEnded("workspaces.quota")

	s = site.open(client.SessionRequest{})
	s.do("(until [ -e go ]; do sleep .02; done; head -c 4M /dev/zero >late) >/dev/null 2>&1 &")
	s.upload("large", 8)
	s.upload("go", 0)
	s.hasEnded("workspaces.quota")
}

func TestAResultListsWhatChangedAmongManyOutputs(t *testing.T) {
	site := serve(t, sessionsOn, nil)
	must(site.Execute(t.Context(), client.Request{Workspace: "w", Command: "cd ../outputs; seq 3000 | xargs touch"}))(t)
	for _, id := range []string{"", site.open(client.SessionRequest{Workspace: "w"}).ID} {
		run := func(command string) []client.File {
			return must(site.Execute(t.Context(), client.Request{Workspace: "w", Session: id, Cwd: "../outputs", Command: command}))(t).Files
		}
		want := []client.File{{Path: "/mnt/user-data/outputs/7", Size: 2}, {Path: "/mnt/user-data/outputs/d/new"}}
		if got := run("echo x >7; mkdir -p d; touch d/new; ln -sf 7 link; cat 8"); !slices.Equal(got, want) {
			t.Errorf("got %+v", got)
		}
		if none, many := run("true"), run("touch *"); len(none) != 0 || len(many) != 1000 {
			t.Errorf("got %d and %d files", len(none), len(many))
		}
	}
}
