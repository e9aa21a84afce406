package daemon

import (
	"context"

	"skilld/client"
	"skilld/internal/needs"
	"skilld/skills"
)

// Needs reads from a skill's files which packages, programs, variables and hosts it
// needs. Without a name it does so for each skill that the caller can read.
func (s *Session) Needs(ctx context.Context, name string) (*client.NeedsList, error) {
	v, release := s.caller.Skills()
	defer release()
	var chosen []*skills.Skill
	if name != "" {
		skill, err := s.caller.Find(v, name)
		if err != nil {
			return nil, s.caller.Public(err)
		}
		chosen = append(chosen, skill)
	} else {
		for _, skill := range v.Skills {
			if skill.Enabled || s.caller.Operator {
				chosen = append(chosen, skill)
			}
		}
	}
	found, err := needs.OfAll(ctx, chosen, func(skill *skills.Skill) []string { return s.caller.Settings(skill).Scripts })
	if err != nil {
		return nil, err
	}
	return &client.NeedsList{Skills: found}, nil
}
