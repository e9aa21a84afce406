package guard

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"

	"skilld/policy"
)

func newGuard(t *testing.T) *Guard {
	read, write := []policy.Operation{policy.Read}, []policy.Operation{policy.Write}
	both := slices.Concat(read, write)
	rules, err := policy.Compile([]policy.Rule{
		{Operations: both, Paths: []string{"/w/way/to/open/**"}, Mode: policy.Allow},
		{Operations: both, Paths: []string{"/**/.env", "/w/closed/**", "/w/way/**"}, Mode: policy.Deny},
		{Operations: read, Paths: []string{"/w/drop/**", "/w/a/*.pem"}, Mode: policy.Deny},
		{Operations: write, Paths: []string{"/w/b/*.key"}, Mode: policy.Deny},
	})
	if err != nil {
		t.Fatal(err)
	}
	return &Guard{
		Rules: rules, Denials: &Recorder{},
		ReadOnlyTrees: []string{"/w/repo/skills"}, Pinned: []string{"/w/pin", "/w/closed/mount"}, Hidden: []string{"/w/var/state"},
	}
}

func holding(paths ...string) Walk {
	return func(visit func(string) error) error {
		for _, p := range paths {
			if err := visit(p); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestVerdicts(t *testing.T) {
	g, ro := newGuard(t), newGuard(t)
	ro.ReadOnly = true
	failing := func(func(string) error) error { return syscall.EIO }
	for name, c := range map[string]struct{ got, want error }{
		"stat a denied file":             {g.Lookup("/w/.env"), nil},
		"stat in a closed folder":        {g.Lookup("/w/closed/a"), syscall.EACCES},
		"stat a mount point there":       {g.Lookup("/w/closed/mount"), nil},
		"walk to an allowed path":        {g.Lookup("/w/way/to"), nil},
		"list on that way":               {g.Read("/w/way/to"), syscall.EACCES},
		"stat in a drop box":             {g.Lookup("/w/drop/a"), nil},
		"stat in a read-only drop box":   {ro.Lookup("/w/drop/a"), syscall.EACCES},
		"read in a folder named .env":    {g.Read("/w/.env/a"), nil},
		"write on a read-only mount":     {ro.Write("/w/.env"), syscall.EROFS},
		"write in a read-only tree":      {g.Create("/w/repo/skills/a", false), syscall.EROFS},
		"write beside it":                {g.Create("/w/repo/skills-extra", false), nil},
		"link out of it":                 {g.Link("/w/repo/skills/a", "/w/x"), syscall.EROFS},
		"rename its parent":              {g.Rename("/w/repo", "/w/x", holding()), syscall.EBUSY},
		"rename onto its parent":         {g.Rename("/w/x", "/w/repo", holding()), syscall.EBUSY},
		"symlink as its parent":          {g.Create("/w/repo", false), syscall.EBUSY},
		"folder as its parent":           {g.Create("/w/repo", true), nil},
		"remove a pin":                   {g.Remove("/w/pin"), syscall.EBUSY},
		"write a pin":                    {g.Write("/w/pin"), nil},
		"stat what is hidden":            {g.Lookup("/w/var/state"), syscall.ENOENT},
		"read what is hidden":            {g.Read("/w/var/state/a"), syscall.ENOENT},
		"make what is hidden":            {g.Create("/w/var/state", true), syscall.EACCES},
		"rename above what is hidden":    {g.Rename("/w/var", "/w/x", holding()), syscall.EBUSY},
		"link to a readable name":        {g.Link("/w/drop/a", "/w/x"), syscall.EACCES},
		"rename to a denied name":        {g.Rename("/w/x", "/w/drop/a", nil), nil},
		"exchange with what is unread":   {g.Exchange("/w/x", "/w/drop/a", nil, nil), syscall.EACCES},
		"rename a folder":                {g.Rename("/w/a", "/w/b", holding("x", "x/y.pem")), nil},
		"make its content readable":      {g.Rename("/w/a", "/w/c", holding("x.pem")), syscall.EACCES},
		"bring it to an unwritable path": {g.Rename("/w/a", "/w/b", holding("x.key")), syscall.EACCES},
		"take it from one":               {g.Rename("/w/b", "/w/a", holding("x.key")), syscall.EACCES},
		"a walk that fails":              {g.Rename("/w/a", "/w/b", failing), syscall.EIO},
		"no walk without rules":          {new(Guard).Rename("/w/a", "/w/b", failing), nil},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v; want %v", name, c.got, c.want)
		}
	}
	for p, want := range map[string]bool{"/w/a": true, "/w/.env": false, "/w/way": false, "/w/var/state": false} {
		if g.Shows(p) != want {
			t.Errorf("Shows(%s) = %v", p, !want)
		}
	}
}

func TestDenialsNameTheCauseOnce(t *testing.T) {
	g := newGuard(t)
	for _, err := range []error{g.Write("/w/.env"), g.Write("/w/.env"), g.Read("/w/var/state"), g.Quiet().Read("/w/.env"), g.Link("/w/drop/a", "/w/x")} {
		if err == nil {
			t.Fatal("a denied operation was allowed")
		}
	}
	want := []Denial{{policy.Write, "/w/.env", `deny "/**/.env" (rule 2)`}, {policy.Read, "/w/drop/a", `deny "/w/drop/**" (rule 3)`}}
	if got, more := g.Denials.Denials(); !slices.Equal(got, want) || more {
		t.Errorf("got %v, %v; want %v", got, more, want)
	}
}

func TestRecorderIsBounded(t *testing.T) {
	var r Recorder
	var wg sync.WaitGroup
	for i := range 3 * MaxDenials {
		wg.Go(func() { r.Record(Denial{Path: fmt.Sprint(i)}) })
	}
	wg.Wait()
	if got, more := r.Denials(); len(got) != MaxDenials || !more {
		t.Errorf("kept %d, more = %v", len(got), more)
	}
}
