package daemon

import (
	"context"
	"strings"
	"unicode"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/internal/refusal"
	"skilld/skills"
)

// Activate loads the skill that a message starts with, as in "/name rest". The
// rest is the user's, and stays out of the audit log.
func (s *Session) Activate(_ context.Context, message string) (*client.Activation, error) {
	v, release := s.caller.Skills()
	defer release()
	name, rest := splitActivation(message, v.Skills)
	if name == "" {
		return nil, refusal.Invalid.Errorf("not_an_activation", "the message does not start with /skill-name")
	}
	skill, err := s.caller.Lookup(v, name)
	if err != nil {
		return nil, s.caller.Refuse(audit.Record{Skill: name}, err)
	}
	detail, hash, err := s.load(skill, audit.SkillActivate)
	if err != nil {
		return nil, s.caller.Public(err)
	}
	return &client.Activation{SkillDetail: *detail, SHA256: hash, Rest: rest}, nil
}

// splitActivation returns no name for an ordinary message. The name is the first
// word, or more where that spells a skill whose name or folder has spaces.
func splitActivation(message string, known []*skills.Skill) (name, rest string) {
	message = strings.TrimLeftFunc(message, func(c rune) bool { return unicode.IsSpace(c) || c == '\uFEFF' })
	command, ok := strings.CutPrefix(message, "/")
	if !ok {
		return "", ""
	}
	end := strings.IndexFunc(command, unicode.IsSpace)
	if end < 0 {
		return command, ""
	}
	for _, skill := range known {
		for _, ref := range []string{skill.Name, skill.ID()} {
			if len(ref) <= end || len(ref) > len(command) || !strings.EqualFold(command[:len(ref)], ref) {
				continue
			}
			if after := command[len(ref):]; after == "" || strings.IndexFunc(after, unicode.IsSpace) == 0 {
				end = len(ref)
			}
		}
	}
	return command[:end], strings.TrimLeftFunc(command[end:], unicode.IsSpace)
}
