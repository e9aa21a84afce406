package skills

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"skilld/internal/refusal"
	"skilld/internal/suggest"
)

// Snapshot is one state of a catalog. It is shared: do not change it.
type Snapshot struct {
	// Skills are all that loaded, disabled and shadowed ones too, by name. The
	// winner of a name comes first.
	Skills []*Skill
	// Problems are sorted by path and line.
	Problems []Problem
	// Failed are the skills that did not load. They are not enabled, and only
	// their Name (or their folder's), source, folders and Location can be relied on.
	Failed []*Skill
	// StateFiles are the host paths of the state files that are read, or would
	// be if they existed.
	StateFiles []string
	// Private are host paths in the sources that no script may see: the records
	// of installed skills, and their other versions.
	Private []string

	entries  []*entry  // Skills and Failed, in the order of Skills
	problems []Problem // those that do not depend on the filter
	byID     map[string]named
	byName   map[string][]named // winners, by folded name
	gap      gap
}

// named is an entry with its skill as one snapshot exposes it: a filter decides
// whether it is shadowed.
type named struct {
	*entry
	exposed *Skill
}

func newSnapshot(entries []*entry, problems []Problem) *Snapshot {
	slices.SortFunc(entries, compareEntries)
	s := &Snapshot{
		Problems: slices.Clone(problems),
		entries:  entries,
		problems: problems,
		byID:     make(map[string]named, len(entries)),
		byName:   make(map[string][]named, len(entries)),
	}
	var winner *Skill
	for _, e := range entries {
		skill := &e.skill
		switch {
		case e.failure != nil:
			s.Failed = append(s.Failed, skill)
		case winner != nil && winner.Name == skill.Name:
			loser := *skill
			loser.Shadowed = true
			skill = &loser
			s.Skills = append(s.Skills, skill)
			if !e.variant || winner.Source != skill.Source {
				s.Problems = append(s.Problems, skill.problem(Warning, e.nameLine,
					"%s wins the name %q; this skill is reachable as %s", winner.ID(), skill.Name, skill.ID()))
			}
		default:
			winner = skill
			s.Skills = append(s.Skills, skill)
			key := foldName(skill.Name)
			s.byName[key] = append(s.byName[key], named{e, skill})
		}
		s.byID[skill.ID()] = named{e, skill}
	}
	slices.SortStableFunc(s.Problems, func(a, b Problem) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), a.Line-b.Line)
	})
	return s
}

// compareEntries orders by name, and within a name puts first the last source,
// then the best standing, then the shallowest, then the first by path.
func compareEntries(a, b *entry) int {
	if order := cmp.Or(strings.Compare(a.skill.Name, b.skill.Name), b.rank-a.rank, a.standing-b.standing); order != 0 {
		return order
	}
	depth := strings.Count(a.skill.Folder, "/") - strings.Count(b.skill.Folder, "/")
	return cmp.Or(depth, strings.Compare(a.skill.Folder, b.skill.Folder))
}

// Filter returns the snapshot of a caller who may see only what keep accepts. The
// rest does not exist there: it has no problems, is never suggested and wins no
// name. Keep is also asked about skills that failed, and about other folders
// with a problem; those have a Name, Source and Folder only. Problems of whole
// sources and of state files stay.
func (s *Snapshot) Filter(keep func(*Skill) bool) *Snapshot {
	var entries []*entry
	kept := make(map[string]bool, len(s.entries))
	for _, e := range s.entries {
		id := e.skill.ID()
		if kept[id] = keep(&e.skill); kept[id] {
			entries = append(entries, e)
		}
	}
	var problems []Problem
	for _, p := range s.problems {
		visible, isSkill := kept[path.Join(p.Source, p.Folder)]
		if !isSkill {
			visible = p.Folder == "" || keep(&Skill{Name: path.Base(p.Folder), Source: p.Source, Folder: p.Folder})
		}
		if visible {
			problems = append(problems, p)
		}
	}
	filtered := newSnapshot(entries, problems)
	filtered.StateFiles, filtered.Private, filtered.gap = s.StateFiles, s.Private, s.gap
	return filtered
}

// Lookup is [Snapshot.Find] for a skill that is to be used: it refuses a
// disabled one, with the code skill_disabled.
func (s *Snapshot) Lookup(ref string) (*Skill, error) {
	found, err := s.find(ref)
	if err != nil {
		return nil, err
	}
	if !found.exposed.Enabled {
		return nil, refusal.Forbidden.Errorf("skill_disabled", "skill %q is disabled %s", found.exposed.Name, found.disabled)
	}
	return found.exposed, nil
}

// Find returns the skill, enabled or not, with this source/folder or name. The
// name may be in another letter case where that fits only one. The codes of its
// errors are skill_not_found, skill_ambiguous and skill_broken, and
// skills_unavailable where the host failed to read a source that has a say.
func (s *Snapshot) Find(ref string) (*Skill, error) {
	found, err := s.find(ref)
	return found.exposed, err
}

// findAny is Find for a skill that need not have loaded.
func (s *Snapshot) findAny(ref string) (*Skill, error) {
	skill, err := s.Find(ref)
	if err != nil && s.gap.source != "" {
		return nil, err
	}
	for _, failed := range s.Failed {
		if err != nil && (failed.ID() == ref || foldName(failed.Name) == foldName(ref)) {
			return failed, nil
		}
	}
	return skill, err
}

// Folder returns the host path at which a skill was found, loaded or not.
func (s *Snapshot) Folder(ref string) (string, error) {
	skill, err := s.findAny(ref)
	if err != nil {
		return "", err
	}
	return skill.at, nil
}

func (s *Snapshot) find(ref string) (named, error) {
	found, err := s.match(ref)
	rank := 0 // any source could have a skill that was not found
	if err == nil {
		rank = found.rank
	}
	if err := s.gap.check(rank); err != nil {
		return named{}, err
	}
	return found, err
}

func (s *Snapshot) match(ref string) (named, error) {
	// An ID comes first, or a name with a slash could pose as another skill.
	if found, ok := s.byID[strings.TrimSuffix(ref, "/")]; ok {
		if found.failure != nil {
			return named{}, broken(ref, *found.failure)
		}
		return found, nil
	}
	alike := s.byName[foldName(ref)]
	var names []string
	for _, found := range alike {
		if found.exposed.Name == ref || len(alike) == 1 {
			return found, nil
		}
		names = append(names, found.exposed.Name)
	}
	if len(names) > 0 {
		return named{}, refusal.Invalid.Errorf("skill_ambiguous", "skill %q could be %s", ref, strings.Join(names, " or "))
	}
	return named{}, s.missing(ref)
}

// missing explains why no loaded skill answers to ref.
func (s *Snapshot) missing(ref string) error {
	folded := foldName(ref)
	for _, e := range s.entries {
		if e.failure != nil && foldName(e.skill.Name) == folded {
			return broken(ref, *e.failure)
		}
	}
	for _, p := range s.problems {
		if p.Severity == Error && p.Folder != "" && (foldName(path.Base(p.Folder)) == folded || p.Path == ref) {
			return broken(ref, p)
		}
	}
	var known []string
	hint := ""
	for _, skill := range s.Skills {
		if strings.Contains(ref, "/") {
			known = append(known, skill.ID())
		} else {
			known = append(known, skill.Name)
		}
		if !skill.Shadowed && foldName(path.Base(skill.Folder)) == folded {
			hint = "; the skill in " + skill.ID() + " is named " + skill.Name
		}
	}
	if len(known) == 0 {
		hint = "; there are no skills"
	}
	return refusal.NotFound.Errorf("skill_not_found", "no skill is named %.300q%s", ref, cmp.Or(hint, suggest.DidYouMean(ref, known)))
}

func broken(ref string, why Problem) error {
	return refusal.Conflict.Errorf("skill_broken", "skill %.300q failed to load, because of %s", ref, why)
}
