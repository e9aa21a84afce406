package daemon

import (
	"fmt"
	"slices"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/state"
	"skilld/internal/refusal"
	"skilld/internal/suggest"
	"skilld/mounts"
	"skilld/policy"
)

// Finding is one result of [Service.CheckPolicy] or [Service.Doctor].
type Finding struct {
	Level   string `json:"level"` // ok, warning or error
	Subject string `json:"subject"`
	Message string `json:"message"`
}

const (
	levelOK      = "ok"
	levelWarning = "warning"
	levelError   = "error"
)

type findings []Finding

func (f *findings) add(level, subject, format string, args ...any) {
	if finding := (Finding{level, subject, fmt.Sprintf(format, args...)}); !slices.Contains(*f, finding) {
		*f = append(*f, finding)
	}
}

// CheckPolicy looks for rules that do not do what they seem to, and runs the
// configuration's `expect` assertions.
func (s *Service) CheckPolicy() ([]Finding, error) {
	g := s.snapshot()
	if g.Config.File == "" {
		return nil, refusal.Invalid.Errorf("invalid_config", "there is no policy to check; give the configuration with --config FILE")
	}
	found := findings{}
	uses := patternUses{use: map[pattern]use{}}
	folders := map[string][]string{}
	for _, sc := range g.Scopes() {
		settings := sc.Settings
		rules, err := g.Rules(settings)
		if err != nil {
			return nil, err
		}
		plan, err := g.Plan(g.View(sc.Profile), settings, nil, "")
		if err != nil {
			return nil, err
		}
		uses.add(g, sc, rules)
		checkOpenFolders(g, settings, rules, plan, folders, &found)
		if sc.Skill == "" {
			checkSkillsReadable(g, sc.Profile, &found)
		}
	}
	uses.report(g.Config.File, &found)
	checkSkillKeys(g, &found)
	for _, e := range g.Config.Expect {
		s.checkExpectation(e, &found)
	}
	return found, nil
}

func checkSkillsReadable(g *state.Snapshot, profile string, found *findings) {
	for _, skill := range g.View(profile).Skills {
		rules, err := g.Rules(g.Config.Resolve(profile, skill.Name, skill.ID()))
		if err != nil || !skill.Enabled {
			continue
		}
		if d := rules.Decide(policy.Read, skill.Location); !d.Allowed() {
			found.add(levelError, fmt.Sprintf("%s:%d", g.Config.File, d.By.Rule.Line),
				"the skill %s is listed for the profile %s, but %q makes it unreadable; allow read of %q before that rule",
				skill.Name, profile, d.By.Pattern, skill.ContainerDir+"/**")
		}
	}
}

// checkSkillKeys finds settings for a skill that does not exist, which a typing
// error would otherwise leave without effect.
func checkSkillKeys(g *state.Snapshot, found *findings) {
	var known []string
	snapshot := g.Catalog.Snapshot()
	for _, skill := range slices.Concat(snapshot.Skills, snapshot.Failed) {
		known = append(known, skill.Name, skill.ID())
	}
	for _, key := range g.Config.SkillKeys() {
		if !slices.Contains(known, key.Key) {
			found.add(levelWarning, key.String(), "there are settings for %q, but no such skill%s", key.Key, suggest.DidYouMean(key.Key, known))
		}
	}
}

func (s *Service) checkExpectation(e config.Expectation, found *findings) {
	var got mounts.Explanation
	session, err := s.Local(Local{Profile: e.Profile})
	if err == nil {
		got, err = session.Explain(Scope{Skill: e.Skill}, e.Operation, e.Path)
	}
	switch {
	case err != nil:
		found.add(levelError, e.String(), "cannot check %s %q: %v", e.Operation, e.Path, err)
	case got.Allowed != (e.Verdict == policy.Allow):
		found.add(levelError, e.String(), "expected %s for %s %q, but it is decided otherwise: %s", e.Verdict, e.Operation, e.Path, got.Cause)
	default:
		found.add(levelOK, e.String(), "%s %s %q, as expected", e.Verdict, e.Operation, e.Path)
	}
}
