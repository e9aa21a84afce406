package deps

import (
	"errors"
	"fmt"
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
	Status string `json:"status"`
	// Versions has each package's, if they are recorded.
	Versions map[string]string `json:"versions,omitempty"`
	// Changes tell how they differ from those of the set that this one replaced.
	Changes []string `json:"changes,omitempty"`
	// Missing names the packages that the index does not offer.
	Missing []string `json:"missing,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// use is a skill's use of a result.
type use struct {
	Outcome
	result  *result // nil if the skill failed as a whole
	lockKey string
	// on is the new conda set that it is built on, if that replaces an old one, and
	// worked says that it was prepared on the old one.
	on     *result
	worked bool
}

func (u use) outcome() Outcome {
	o, res := u.Outcome, u.result
	if res == nil {
		return o
	}
	if o.ID, o.Status = res.id, "cached"; res.err != nil {
		lack, _ := errors.AsType[lackError](res.err)
		o.Status, o.Error, o.Missing = "failed", res.err.Error(), lack.packages
		if res.skill != o.Skill {
			o.Error = fmt.Sprintf("the %s packages of %s are those of %s, which failed", o.Installer, o.Skill, res.skill)
		}
		return o
	}
	if res.built && res.skill == o.Skill {
		o.Status, o.Changes = "installed", res.changes
	}
	if res.versions != nil {
		o.Versions = map[string]string{}
		for _, p := range res.versions.Packages {
			o.Versions[p.Name] = p.Version
		}
	}
	return o
}
