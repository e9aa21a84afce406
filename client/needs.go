package client

import (
	"context"
	"net/url"
)

// Needs reads what the skill with this name or source/folder needs. With an empty
// name it does so for each of the caller's skills.
func (c *Client) Needs(ctx context.Context, name string) (*NeedsList, error) {
	if name == "" {
		return get[NeedsList](ctx, c, "/v1/needs")
	}
	return get[NeedsList](ctx, c, "/v1/needs/"+url.PathEscape(name))
}

// NeedsList is what skills need, as their files show it. It grants nothing.
type NeedsList struct {
	Skills []SkillNeeds `json:"skills"`
}

// SkillNeeds is what one skill needs. Each list is sorted by name.
type SkillNeeds struct {
	Name     string        `json:"name"`
	ID       string        `json:"id"`
	Pip      []Requirement `json:"pip"`
	NPM      []Requirement `json:"npm"`
	Programs []Requirement `json:"programs"`
	Env      []Requirement `json:"env"`
	Hosts    []Requirement `json:"hosts"`
	// Incomplete gives each reason why the lists may lack something, such as a limit that was hit.
	Incomplete []string `json:"incomplete,omitempty"`
}

// The values of [Requirement.When], from the strongest to the weakest.
const (
	NeededAtStart        = "start"        // a script cannot start without it
	NeededLater          = "later"        // the skill's code uses it once it runs
	NeededByDeclaration  = "declared"     // a manifest or the frontmatter names it, and no code was seen to use it
	NeededByInstructions = "instructions" // only SKILL.md, its references or example code name it
)

// Requirement is a package, program, variable or host that a skill needs.
type Requirement struct {
	// Name is what to install or to grant. A host has its port, as in example.com:443.
	Name string `json:"name"`
	// Evidence is file:line, relative to the skill's folder.
	Evidence string `json:"evidence"`
	When     string `json:"when"`
	// Scripts are those that cannot start without it.
	Scripts []string `json:"scripts,omitempty"`
	// Optional is set if the skill has a way to do without it.
	Optional bool `json:"optional,omitempty"`
	// Guessed is set for a package whose name was only derived from an import. Somebody
	// else may own that name, so it must not be installed before a person has checked it.
	// Anything else is guessed if the skill was not seen to use it by that name.
	Guessed bool `json:"guessed,omitempty"`
	// Alternatives can stand in for it.
	Alternatives []string `json:"alternatives,omitempty"`
	// Modules are the names by which the skill imports a package, such as PIL or google.genai.
	Modules []string `json:"modules,omitempty"`
	// Spec is a package with the extras and version that the skill asks for, if it does.
	Spec string `json:"spec,omitempty"`
	// Manifest is the skill's file from which `images prepare` installs a package for all
	// of Scripts. It is empty if the package has to be named in the configuration.
	Manifest string `json:"manifest,omitempty"`
	// Conda is the package of conda-forge that has a pip package or a program, if one is known.
	Conda string `json:"conda,omitempty"`
	// Secret is set for a variable whose name is like a credential's.
	Secret bool `json:"secret,omitempty"`
}
