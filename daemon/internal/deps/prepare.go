package deps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/images"
	"skilld/internal/refusal"
	"skilld/skills"
)

// Outcome is what became of one set of a skill's packages.
type Outcome struct {
	// Skill is source/folder, or "commands".
	Skill     string   `json:"skill"`
	Installer string   `json:"installer,omitempty"`
	From      []string `json:"from,omitempty"`
	Image     string   `json:"image,omitempty"`
	ID        string   `json:"id,omitempty"`
	// Status is installed, cached or failed.
	Status string   `json:"status"`
	Notes  []string `json:"notes,omitempty"`
	Error  string   `json:"error,omitempty"`
}

// Prepare installs what a skill needs, or without a name what all enabled skills and commands do.
func (r *Resolver) Prepare(ctx context.Context, c *resolve.Caller, name string, log io.Writer) ([]Outcome, error) {
	if !c.Operator {
		return nil, refusal.Forbidden.Errorf("admin_required", "only the operator prepares packages")
	}
	v, release := c.Skills()
	defer release()
	chosen := append(slices.DeleteFunc(slices.Clone(v.Skills), func(skill *skills.Skill) bool { return !skill.Enabled }), nil)
	if name != "" {
		skill, err := c.Find(v, name)
		if err != nil {
			return nil, err
		}
		chosen = []*skills.Skill{skill}
	}
	outcomes := []Outcome{}
	for _, skill := range chosen {
		manifests, err := Manifests(skill, c.Settings(skill))
		if err != nil {
			outcomes = append(outcomes, Outcome{Skill: resolve.NameOf(skill), Status: "failed", Error: err.Error()})
		}
		for _, m := range manifests {
			if outcome := r.prepareSet(ctx, c, skill, m, log); outcome.Status != "" {
				outcomes = append(outcomes, outcome)
			}
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
	}
	return outcomes, nil
}

// prepareSet gives no status to a set that the image does not need.
func (r *Resolver) prepareSet(ctx context.Context, c *resolve.Caller, skill *skills.Skill, m *manifest.Manifest, log io.Writer) Outcome {
	outcome := Outcome{Skill: resolve.NameOf(skill), Installer: m.Installer, From: m.From, Notes: m.Notes, Status: "cached"}
	err := r.Runner.Provisioner.Backends.Try(func(b *provision.Backend) error {
		base, err := b.Open(ctx, c, c.Settings(skill).Image)
		if err != nil {
			return err
		}
		defer base.Image.Close()
		if onImage(m, base.Image) {
			outcome.Status = ""
			return nil
		}
		outcome.Image, outcome.ID = base.Image.Name, setID(m, base.Image)
		set, built, err := r.install(ctx, installation{c, base, skill, m}, log)
		if err != nil {
			return err
		}
		if built {
			outcome.Status = "installed"
		}
		return set.Close()
	})
	if err != nil {
		outcome.Status, outcome.Error = "failed", err.Error()
	}
	return outcome
}

// Prune deletes the sets that no skill or command of any profile would use, on any backend.
func (r *Resolver) Prune(c *resolve.Caller) ([]images.PackagesInfo, error) {
	needed, known := map[string]bool{}, map[string]bool{"": c.Snapshot.Config.File != ""}
	for _, sc := range c.Snapshot.Scopes() {
		if sc.Skill != "" {
			continue
		}
		v, release := c.Snapshot.Lease(sc.Profile)
		defer release()
		for _, skill := range append(slices.Clone(v.Skills), nil) {
			settings := c.Snapshot.Settings(sc.Profile, skill)
			manifests, err := Manifests(skill, settings)
			if skill != nil {
				// A slip in a manifest should not cost what was installed before it.
				known[skill.Dir] = err == nil
			}
			for _, m := range manifests {
				for _, b := range r.Runner.Provisioner.Backends.All {
					if image, err := b.Image(c, settings.Image); err == nil {
						if !onImage(m, image) {
							needed[setID(m, image)] = true
						}
						image.Close()
					}
				}
			}
		}
	}
	deleted, err := c.State.Images.PrunePackages(func(info images.PackagesInfo) bool {
		_, err := os.Stat(info.Skill)
		return !needed[info.ID] && (known[info.Skill] || info.Skill != "" && errors.Is(err, fs.ErrNotExist))
	})
	if err != nil {
		return deleted, fmt.Errorf("prune packages: %w", err)
	}
	return deleted, nil
}
