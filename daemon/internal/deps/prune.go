package deps

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/images"
)

// Prune deletes the sets that no skill or command of any profile would use, on any backend,
// and the installers' downloads.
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
			for _, b := range r.Runner.Provisioner.Backends.All {
				image, err := b.Image(c, settings.Image)
				if err != nil {
					continue
				}
				found, err := Prepared(c, &provision.Base{Image: image}, manifests)
				for _, set := range found.Sets {
					needed[set.ID] = true
				}
				found.Close()
				if image.Close(); err != nil {
					return nil, fmt.Errorf("prune packages: %w", err)
				}
			}
		}
	}
	deleted, err := c.State.Images.PrunePackages(func(info images.PackagesInfo) bool {
		_, err := os.Stat(info.Skill)
		return !needed[info.ID] && (known[info.Skill] || info.Skill != "" && errors.Is(err, fs.ErrNotExist))
	})
	if err = errors.Join(err, pruneDownloads(c)); err != nil {
		return deleted, fmt.Errorf("prune packages: %w", err)
	}
	return deleted, nil
}
