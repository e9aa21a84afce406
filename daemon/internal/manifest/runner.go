package manifest

import (
	"encoding/json"
	"maps"
	"slices"
)

// Runners returns a manifest for each runner of TypeScript that the others do not
// bring. Needed maps a runner to its stand-ins. A runner is its makers' npm package of the
// same name, in a set of its own, so that all skills share one copy.
func Runners(needed map[string][]string, others []*Manifest) (found []*Manifest) {
	brought := func(program string) bool {
		return program != "node" && slices.ContainsFunc(slices.Concat(others, found), func(m *Manifest) bool { return m.brings(program) })
	}
	// Those with no stand-in come first, as they may stand in for the rest.
	runners := slices.Sorted(maps.Keys(needed))
	slices.SortStableFunc(runners, func(a, b string) int { return len(needed[a]) - len(needed[b]) })
	for _, runner := range runners {
		if brought(runner) || slices.ContainsFunc(needed[runner], brought) {
			continue
		}
		content, _ := json.Marshal(nodePackage{Dependencies: map[string]string{runner: "*"}}) // text always can be
		found = append(found, &Manifest{
			Installer: NPM, Files: map[string][]byte{packageFile: content},
			From: []string{"the runner " + runner}, Runner: runner, StandIns: needed[runner],
		})
	}
	return found
}

// brings reports whether the manifest asks for the package of a runner.
func (m *Manifest) brings(runner string) bool {
	var p nodePackage
	_ = json.Unmarshal(m.Files[packageFile], &p) // other installers have no such file
	_, ok := p.Dependencies[runner]
	return ok
}
