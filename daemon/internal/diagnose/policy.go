package diagnose

import (
	"fmt"
	"slices"

	"skilld/daemon/internal/config"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/state"
	"skilld/internal/refusal"
	"skilld/internal/suggest"
	"skilld/mounts"
	"skilld/policy"
	"skilld/skills"
)

// CheckPolicy looks for rules that do not do what they seem to, and runs the
// configuration's `expect` assertions.
func CheckPolicy(st *state.State) ([]Finding, error) {
	snap := st.Current.Load()
	if snap.Config.File == "" {
		return nil, refusal.Invalid.Errorf("invalid_config", "there is no policy to check; give the configuration with --config FILE")
	}
	found := findings{}
	for _, w := range snap.Config.Warnings {
		found.add(levelWarning, w.String(), "%s", w.Text)
	}
	uses := patternUses{use: map[pattern]use{}}
	folders := map[string][]string{}
	for _, sc := range snap.Scopes() {
		settings := sc.Settings
		rules, err := snap.Rules(settings)
		if err != nil {
			return nil, err
		}
		plan, err := snap.Plan(snap.View(sc.Profile), settings, nil, "")
		if err != nil {
			return nil, err
		}
		uses.add(snap, sc, rules)
		checkSecrets(settings, &found)
		checkOpenFolders(snap, settings, rules, plan, folders, &found)
		if sc.Skill == "" {
			checkSkillsReadable(snap, sc.Profile, &found)
		}
	}
	uses.report(snap.Config.File, &found)
	checkSkillKeys(snap, &found)
	for _, e := range snap.Config.Expect {
		checkExpectation(st, e, &found)
	}
	return found, nil
}

func checkSkillsReadable(snap *state.Snapshot, profile string, found *findings) {
	for _, skill := range snap.View(profile).Skills {
		rules, err := snap.Rules(snap.Settings(profile, skill))
		if err != nil || !skill.Enabled {
			continue
		}
		if d := rules.Decide(policy.Read, skill.Location); !d.Allowed() && !d.Interrupts() {
			found.add(levelError, fmt.Sprintf("%s:%d", snap.Config.File, d.By.Rule.Line),
				"the skill %s is listed for the profile %s, but %q makes it unreadable; allow read of %q before that rule",
				skill.Name, profile, d.By.Pattern, skill.ContainerDir+"/**")
		}
	}
}

// checkSkillKeys finds settings for a skill that does not exist, which a typing
// error would otherwise leave without effect.
func checkSkillKeys(snap *state.Snapshot, found *findings) {
	var known []string
	snapshot := snap.View(config.DefaultProfile).All
	all := slices.Concat(snapshot.Skills, snapshot.Failed)
	for _, skill := range all {
		known = append(known, skill.Name, skill.ID())
	}
	for _, key := range snap.Config.SkillKeys() {
		matches := func(skill *skills.Skill) bool { return key.Matches(skill.Name, skill.ID()) }
		if config.IsPattern(key.Key) && !slices.ContainsFunc(all, matches) || !config.IsPattern(key.Key) && !slices.Contains(known, key.Key) {
			found.add(levelWarning, key.String(), "there are settings for %q, but no such skill%s", key.Key, suggest.DidYouMean(key.Key, known))
		}
	}
}

func checkExpectation(st *state.State, e config.Expectation, found *findings) {
	switch got, err := explain(st, e); {
	case err != nil:
		found.add(levelError, e.String(), "cannot check %s %q: %v", e.Operation, e.Path, err)
	case got.Verdict() != e.Verdict:
		found.add(levelError, e.String(), "expected %s for %s %q, but it is decided otherwise: %s", e.Verdict, e.Operation, e.Path, got.Cause)
	default:
		found.add(levelOK, e.String(), "%s %s %q, as expected", e.Verdict, e.Operation, e.Path)
	}
}

func explain(st *state.State, e config.Expectation) (mounts.Explanation, error) {
	c, err := resolve.Operator(st, e.Profile)
	if err != nil {
		return mounts.Explanation{}, err
	}
	v, release := c.Skills()
	defer release()
	plan, err := c.Plan(v, nil, e.Skill)
	if err != nil {
		return mounts.Explanation{}, err
	}
	return plan.Explain(e.Operation, e.Path)
}
