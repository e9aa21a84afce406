package mounts

import (
	"fmt"
	"slices"
	"strings"

	"skilld/sandbox"
)

// Mounts returns the mounts of a [sandbox.Spec], and makes the mount points
// that they need in the workspace's own folders.
func (p *Plan) Mounts() ([]sandbox.Mount, error) {
	mounts := make([]sandbox.Mount, 0, len(p.entries)+len(p.pins)+1)
	anySkill := false
	for _, e := range p.entries {
		if e.source == "" {
			return nil, fmt.Errorf("the layout has no host folder for %s", e.target)
		}
		anySkill = anySkill || e.role == skillRole
		m := sandbox.Mount{Source: e.source, Target: e.target, Writable: e.writable}
		if e.hidden {
			m.Kind, m.Writable = sandbox.Hide, false
		}
		mounts = append(mounts, m)
	}
	if !anySkill {
		// Source only tells the backend that a folder is wanted.
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Hide, Source: "/", Target: p.skillsPath})
	}
	for target, source := range p.pins {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Pin, Source: source, Target: target, Writable: true})
	}
	for _, e := range p.points {
		if err := p.makeMountPoint(e); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(mounts, func(a, b sandbox.Mount) int { return strings.Compare(a.Target, b.Target) })
	return mounts, nil
}
