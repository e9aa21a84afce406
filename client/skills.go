package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

// Skills lists the caller's skills.
func (c *Client) Skills(ctx context.Context) (*SkillList, error) {
	return get[SkillList](ctx, c, "/v1/skills")
}

// Skill returns the skill with this name or source/folder.
func (c *Client) Skill(ctx context.Context, name string) (*SkillDetail, error) {
	return get[SkillDetail](ctx, c, "/v1/skills/"+url.PathEscape(name))
}

// Prompt returns the <available_skills> block for a system prompt.
func (c *Client) Prompt(ctx context.Context) (string, error) {
	body, err := c.do(ctx, http.MethodGet, "/v1/prompt", nil, nil)
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return string(text), err
}

// Activation is a skill that a message called for.
type Activation struct {
	SkillDetail
	// SHA256 is the hash of the skill's SKILL.md, as the audit log has it.
	SHA256 string `json:"sha256"`
	// Rest is the message after the skill's name and the white space that follows it.
	Rest string `json:"rest"`
}

// Activate loads the skill that a message such as "/csv-summary sales by month"
// starts with, and has that recorded.
func (c *Client) Activate(ctx context.Context, message string) (*Activation, error) {
	body, err := encodeJSON(struct {
		Message string `json:"message"`
	}{message})
	if err != nil {
		return nil, err
	}
	header := map[string]string{"Content-Type": "application/json"}
	return decode[Activation](c.do(ctx, http.MethodPost, "/v1/activate", header, body))
}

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
