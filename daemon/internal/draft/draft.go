// Package draft writes the configuration that a folder of skills needs, or adds it to one.
//
// [Write] goes in three steps: it finds the sources, asks a sandbox what their skills
// lack, and turns that into entries. A skill's files grant nothing, so whatever would
// give a skill more than packages is written as a suggestion, which is commented out.
// So is a package whose name is a guess.
package draft

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/draft/yamledit"
	"skilld/daemon/internal/trust"
	"skilld/daemon/internal/unmet"
	"skilld/internal/refusal"
	"skilld/internal/text"
)

// Request says what to draft.
type Request struct {
	// File is the one that the operator named. Without one, it is skilld.yaml in the current folder.
	File string
	// Skills are the sources, each DIR or NAME=DIR. Without any, the usual places are searched.
	Skills []string
	// Backend and Image go into a new file, if they are given.
	Backend, Image string
	// States are the state folders that can make a file trusted. The first gets the record.
	States []string
	// Conda takes Python libraries from conda-forge, where it has them.
	Conda bool
	// Trust has commands read an existing file with no flag. A new one always is.
	Trust  bool
	DryRun bool
}

// Result is what was drafted.
type Result struct {
	File    string `json:"file"`
	Created bool   `json:"created"`
	// Trusted says that commands in the file's folder read it with no flag.
	Trusted bool `json:"trusted"`
	// Diff is the change in unified form, and empty if there is none.
	Diff string `json:"diff"`
	// ByHand is YAML that has no place in the file as it is laid out.
	ByHand string   `json:"by_hand,omitempty"`
	Skills int      `json:"skills"`
	Notes  []string `json:"notes"`
}

// Survey is what a service finds under a configuration.
type Survey struct {
	Reports []unmet.Report
	// NoGate says why rules with wildcards cannot be enforced here.
	NoGate error
	// Check refuses a configuration for what only a service checks.
	Check func(*config.Config) error
}

// Surveyor opens a service on a configuration, until use returns.
type Surveyor func(ctx context.Context, cfg *config.Config, use func(Survey) error) error

// Write drafts a file. If it fails, the file is as it was.
func Write(ctx context.Context, request Request, survey Surveyor) (*Result, error) {
	f, err := open(request.File)
	if err != nil {
		return nil, err
	}
	d := &drafter{Request: request, file: f, content: f.content}
	d.Result = Result{File: f.name, Created: !f.exists, Notes: []string{}}
	if err := d.begin(); err != nil {
		return nil, err
	}
	if err := d.addSources(); err != nil {
		return nil, err
	}
	// A file that came with a clone must not choose what this process mounts, runs or deletes.
	cfg := d.config
	if f.exists && request.File == "" && !d.Trusted {
		cfg = cfg.Inert()
	}
	if err := survey(ctx, cfg, d.addEntries); err != nil {
		return nil, err
	}
	lines := func(s string) []byte { return []byte(text.DecodeLines([]byte(s))) }
	d.Diff = string(diff.Diff(f.name, lines(f.content), f.name, lines(d.content)))
	if !request.DryRun {
		err = d.save()
	}
	return &d.Result, err
}

type drafter struct {
	Request
	Result
	file    *file
	content string
	config  *config.Config // of content
}

func (d *drafter) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(d.Notes, note) {
		d.Notes = append(d.Notes, note)
	}
}

const header = `## What skilld runs, and with what. "skilld init" drafted it, and adds to it when run again.
## A line with one # is a suggestion from a skill's files: take out the "# " to accept it.
## The next line lets your commands in this folder read the file with no --config.
`

// begin loads the file as it is, and marks it if it is to be trusted.
func (d *drafter) begin() (err error) {
	if d.Trusted, err = trust.Holds(d.States, d.file.path, d.content); err != nil {
		return err
	}
	findable := filepath.Base(d.file.path) == trust.FileName
	switch {
	case d.Trust && !findable:
		return refusal.Invalid.Errorf("invalid_usage", "only a file named %s can be trusted; give any other with --config", trust.FileName)
	case d.file.blank():
		d.Created, d.content = true, header+trust.NewMark()+"\nversion: 1\n"
		if d.Trusted = findable; !findable {
			d.content = header[:strings.LastIndex(header, "## ")] + "version: 1\n"
		}
	case d.Trust && !d.Trusted:
		// Whoever wrote the file knows its present mark.
		d.Trusted, d.content = true, trust.WithNewMark(d.content)
	case !d.Trusted && findable && d.Request.File == "":
		d.note("%s is not one that your `skilld init` wrote, so no command reads it without --config. It may have come with these skills, "+
			"and could give them your files and keys: read it first. `skilld init --trust` then spares you the flag", d.file.name)
	}
	d.config, err = config.Parse(d.file.name, string(text.Decode([]byte(d.content))))
	return err
}

// add puts items into the content, if it then loads.
func (d *drafter) add(items ...yamledit.Item) error {
	content, byHand, err := yamledit.Add(d.content, items)
	if err != nil {
		return refusal.Invalid.Errorf("invalid_config", "%s is left as it is: %w", d.file.name, err)
	}
	cfg, err := config.Parse(d.file.name, string(text.Decode([]byte(content))))
	if size := len(d.file.encode(content)); size > config.MaxFileSize {
		return refusal.TooLarge.Errorf("invalid_config", "%s would be larger than its limit of 1 MiB; name fewer skills", d.file.name)
	} else if err != nil {
		return fmt.Errorf("%s is left as it is, since it would not load with the additions:\n%w", d.file.name, err)
	}
	d.content, d.config, d.ByHand = content, cfg, strings.TrimSpace(d.ByHand+"\n"+byHand)
	return nil
}

func (d *drafter) addEntries(s Survey) error {
	if d.Created {
		if err := d.add(defaults(s.NoGate)...); err != nil {
			return err
		}
	}
	d.Result.Skills = len(s.Reports)
	entries := d.entries(s.Reports)
	err := d.add(skillsItem(entries, true)...)
	if class, _ := refusal.Of(err); class == refusal.TooLarge {
		d.note("there is no room in the file for suggestions; `skilld skills needs` lists them")
		err = d.add(skillsItem(entries, false)...)
	}
	if err != nil {
		return err
	}
	return s.Check(d.config)
}

// defaults are for a new file. In one that is in use, they would change what runs may do.
func defaults(noGate error) []yamledit.Item {
	rules := yamledit.Item{
		Key: "permissions", Above: []string{"Keys in a working folder (--dir) stay closed to scripts."},
		Items: []yamledit.Item{{Value: `{operations: [read, write], paths: ["/mnt/user-data/**/.env", "/mnt/user-data/**/.{ssh,aws}/**"], mode: deny}`}},
	}
	if noGate != nil {
		rules.Off, rules.Above = true, []string{"This would close the keys in a working folder to scripts. It needs FUSE: see `skilld doctor`."}
	}
	return []yamledit.Item{
		{Key: "limits", Value: "{timeout: 5m, memory: 1GiB, cpus: 1, disk: 1GiB}", Above: []string{"For each run. A skill's entry can have its own."}},
		rules,
		{Key: "commands", Value: "true", Off: true, Above: []string{"For skills that have the agent write its own code. Accept their packages too, and run \"skilld init\" again."}},
	}
}

func (d *drafter) save() error {
	// Without its file a record trusts nothing, so it goes first.
	if d.Trusted {
		if err := trust.Record(d.States[0], d.file.path, d.content); err != nil {
			return refusal.Invalid.Errorf("state_unusable", "cannot record the file in the state folder: %w", err)
		}
	}
	if d.content == d.file.content {
		return nil
	}
	return d.file.replace(d.content)
}
