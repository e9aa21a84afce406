package client

import (
	"context"
	"net/http"
)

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
