package client

import (
	"context"
	"net/url"
)

// Readiness says whether a skill has, in its image, what its files ask for.
type Readiness struct {
	Skill   string `json:"skill"`
	Image   string `json:"image"`
	Ready   bool   `json:"ready"`
	Missing []Need `json:"missing"`
	// Config is YAML for the operator's configuration that would meet the needs.
	Config string `json:"config,omitempty"`
}

// Need is something that a skill lacks.
type Need struct {
	// Kind is image, program, secret, packages or grant.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Message gives the cause and the remedy.
	Message string `json:"message"`
}

// Readiness looks into a real sandbox of the skill with this name or source/folder.
func (c *Client) Readiness(ctx context.Context, name string) (*Readiness, error) {
	return get[Readiness](ctx, c, "/v1/readiness/"+url.PathEscape(name))
}
