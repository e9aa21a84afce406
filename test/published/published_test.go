package published

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// TestCollections runs each script with --help in a sandbox with no network. It reads:
//
//	SKILLD_COLLECTIONS   a folder with a checkout of one collection in each of its folders
//	SKILLD_INIT_FLAGS    more flags for `skilld init`, such as --conda
//	SKILLD_MORE_CONFIG   a file to append to each draft, such as one with `dependencies`
//	SKILLD_KEEP          a folder in which to keep the drafts and the prepared packages
//
// Preparing reaches the real indexes. Nothing is written to a checkout.
func TestCollections(t *testing.T) {
	top := os.Getenv("SKILLD_COLLECTIONS")
	if top == "" {
		t.Skip("SKILLD_COLLECTIONS names no folder of collections")
	}
	entries, err := os.ReadDir(top)
	check(t, err)
	keep := cmp.Or(os.Getenv("SKILLD_KEEP"), t.TempDir())
	check(t, os.MkdirAll(keep, 0o700))
	before, after := &tally{}, &tally{}
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			c := &collection{t: t, dir: filepath.Join(top, entry.Name()), home: t.TempDir(), config: filepath.Join(keep, entry.Name()+".yaml"), state: t.TempDir()}
			c.measure(before, after, filepath.Join(keep, "state"))
		})
	}
	t.Logf("all, before: %s", before)
	t.Logf("all, after:  %s", after)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type collection struct {
	t                        *testing.T
	dir, home, config, state string
}

// skilld decodes what a command prints, whatever its exit status.
func (c *collection) skilld(into any, command string, args ...string) {
	c.t.Helper()
	cmd := exec.Command(testdaemon.Binary(c.t), slices.Concat(strings.Fields(command), []string{"--json", "--config", c.config, "--state", c.state}, args)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr, cmd.Env = c.dir, &stderr, slices.Concat(os.Environ(), testdaemon.NoEngines(c.home), []string{"HOME=" + c.home})
	out, _ := cmd.Output()
	if err := json.Unmarshal(out, into); err != nil || cmd.ProcessState.ExitCode() == 125 && command != "run" {
		c.t.Fatalf("skilld %s: %v\n%s", command, err, &stderr)
	}
}

func (c *collection) measure(before, after *tally, preparedState string) {
	t := c.t
	check(t, os.RemoveAll(c.config))
	c.skilld(new(any), "init", append(strings.Fields(os.Getenv("SKILLD_INIT_FLAGS")), "--backend", "native")...)
	draft, err := os.ReadFile(c.config)
	check(t, err)

	// Before, there are only the sources, and a state folder with no packages.
	var bare struct {
		Backend string
		Sources []map[string]string
	}
	check(t, yaml.Unmarshal(draft, &bare))
	content, _ := yaml.Marshal(bare)
	check(t, os.WriteFile(c.config, content, 0o600))
	t.Logf("before: %s", c.runAll(before, nil))

	if name := os.Getenv("SKILLD_MORE_CONFIG"); name != "" {
		more, err := os.ReadFile(name)
		check(t, err)
		draft = append(draft, more...)
	}
	check(t, os.WriteFile(c.config, draft, 0o600))
	c.state = preparedState
	var prepared struct {
		Packages []struct{ Skill, Installer, Error string }
	}
	c.skilld(&prepared, "images prepare")
	unprepared := map[string]bool{}
	for _, set := range prepared.Packages {
		if set.Error != "" {
			unprepared[set.Skill] = true
			t.Logf("not prepared: %s, %s: %.300q", set.Skill, set.Installer, set.Error)
		}
	}
	t.Logf("after:  %s", c.runAll(after, unprepared))
}

// runAll adds to a total, and returns this collection's part. Given the skills whose
// packages could not be prepared, it logs every script that does not start.
func (c *collection) runAll(total *tally, unprepared map[string]bool) *tally {
	var list client.SkillList
	var needs client.NeedsList
	c.skilld(&list, "skills list", "--ready")
	c.skilld(&needs, "skills needs")
	own := &tally{}
	for i, skill := range list.Skills {
		if len(skill.Scripts) == 0 || !skill.Enabled {
			continue
		}
		var detail client.SkillDetail
		c.skilld(&detail, "skills show", skill.ID)
		missed := map[string]bool{}
		for _, script := range detail.Readiness.Scripts {
			var result client.Result
			c.skilld(&result, "run", "--timeout", "20s", skill.ID, script.Path, "--help")
			o := judge(result, slices.Concat(detail.Scripts, detail.Resources))
			if o.kind == missesPackage {
				missed[o.name] = names(needs.Skills[i], o.name)
			}
			if o.kind == missesPackage && (script.Starts || !missed[o.name]) || o.kind != starts && unprepared != nil {
				c.t.Logf("%s %s %s: %.100s (said to start: %t)", skill.ID, script.Path, o.kind, o.name, script.Starts)
			} else if o.kind == starts && !script.Starts && unprepared != nil {
				c.t.Logf("%s %s starts, but is said to lack %s", skill.ID, script.Path, script.Lacks)
			}
			for _, tally := range []*tally{own, total} {
				tally.starting.add(o.kind == starts)
				tally.agreeing.add(script.Starts == (o.kind == starts))
				if o.kind != notAnEntry && !unprepared[skill.ID] {
					tally.startingEntries.add(o.kind == starts)
				}
			}
		}
		for _, tally := range []*tally{own, total} {
			for _, named := range missed {
				tally.named.add(named)
			}
			if skill.Readiness != nil && skill.Readiness.Ready {
				tally.falselyReady.add(len(missed) > 0)
			}
		}
	}
	return own
}

type share struct{ part, whole int }

func (s *share) add(counts bool) {
	if s.whole++; counts {
		s.part++
	}
}

func (s share) String() string {
	return fmt.Sprintf("%d of %d (%.1f%%)", s.part, s.whole, 100*float64(s.part)/float64(max(s.whole, 1)))
}

// tally counts only skills that have scripts, and a missed package once for each skill.
type tally struct{ starting, startingEntries, named, falselyReady, agreeing share }

func (t *tally) String() string {
	return fmt.Sprintf("scripts that start: %s; of entry points in skills with no failed set: %s; missed packages that needs names: %s; "+
		"ready skills that miss a package: %s; scripts of which readiness is right: %s", t.starting, t.startingEntries, t.named, t.falselyReady, t.agreeing)
}
