package skills

import (
	"slices"

	"skilld/internal/refusal"
	"skilld/internal/regular"
)

// gap is the last source that the host failed to read whole, as for lack of
// descriptors. It may have skills that were not seen, and that would win a name.
type gap struct {
	rank          int
	source, cause string // empty if there is no gap
}

// note records err against a source, if it is the host's fault.
func (g *gap) note(sources []Source, source string, err error) {
	if rank := rankOf(sources, source); regular.HostFault(err) && rank >= g.rank {
		*g = gap{rank: rank, source: source, cause: cause(err)}
	}
}

// check refuses an answer from the source of this rank, if the gap could change it.
func (g gap) check(rank int) error {
	if g.source == "" || rank > g.rank {
		return nil
	}
	return refusal.Unavailable.Errorf("skills_unavailable", "the skills of the source %q cannot be read now: %s; try again", g.source, g.cause)
}

func rankOf(sources []Source, name string) int {
	return slices.IndexFunc(sources, func(source Source) bool { return source.Name == name })
}
