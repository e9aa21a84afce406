package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// InstallOptions go with the archive of a skill.
type InstallOptions struct {
	Force  bool   // replace a skill of the same name
	Path   string // the skill's folder, in an archive of several
	Origin string // recorded as given, less any credentials; never fetched
}

// ManagedSkill is a skill as a change left it. One that was put in its source by
// hand has no origin, hash or time.
type ManagedSkill struct {
	Name        string    `json:"name"`
	ID          string    `json:"id"`
	Enabled     bool      `json:"enabled"`
	Origin      string    `json:"origin,omitempty"`
	SHA256      string    `json:"sha256,omitempty"`
	Installed   time.Time `json:"installed,omitzero"`
	CanRollBack bool      `json:"can_roll_back"`
	// Findings are the scanner's, from an install or an enable.
	Findings []ScanFinding `json:"findings,omitempty"`
}

// ScanFinding is one thing that the scanner saw in a skill.
type ScanFinding struct {
	Rule     string `json:"rule"`
	Severity string `json:"severity"` // high, medium or low
	File     string `json:"file"`
	Line     int    `json:"line,omitempty"`
	Message  string `json:"message"`
	Excerpt  string `json:"excerpt,omitempty"`
}

// InstalledList is the answer to InstalledSkills.
type InstalledList struct {
	Skills []ManagedSkill `json:"skills"`
}

// InstallSkill installs a .skill, .zip, .tar or .tar.gz archive. Like the other
// methods that manage skills, it needs an admin profile.
func (c *Client) InstallSkill(ctx context.Context, archive io.Reader, options InstallOptions) (*ManagedSkill, error) {
	query := url.Values{"force": {strconv.FormatBool(options.Force)}, "path": {options.Path}, "origin": {options.Origin}}
	header := map[string]string{"Content-Type": "application/octet-stream"}
	return decode[ManagedSkill](c.do(ctx, http.MethodPost, "/v1/skills?"+query.Encode(), header, archive))
}

// InstalledSkills lists the skills that were installed, with their origins.
func (c *Client) InstalledSkills(ctx context.Context) (*InstalledList, error) {
	return get[InstalledList](ctx, c, "/v1/installed")
}

// RemoveSkill deletes a skill of the custom source, and returns what it was.
func (c *Client) RemoveSkill(ctx context.Context, name string) (*ManagedSkill, error) {
	return c.manage(ctx, http.MethodDelete, name, "")
}

// RollBackSkill returns to the version that the last install replaced.
func (c *Client) RollBackSkill(ctx context.Context, name string) (*ManagedSkill, error) {
	return c.manage(ctx, http.MethodPost, name, "/rollback")
}

// EnableSkill enables a skill in every state file that disables it.
func (c *Client) EnableSkill(ctx context.Context, name string) (*ManagedSkill, error) {
	return c.manage(ctx, http.MethodPost, name, "/enable")
}

// DisableSkill disables a skill for all callers.
func (c *Client) DisableSkill(ctx context.Context, name string) (*ManagedSkill, error) {
	return c.manage(ctx, http.MethodPost, name, "/disable")
}

func (c *Client) manage(ctx context.Context, method, name, action string) (*ManagedSkill, error) {
	return decode[ManagedSkill](c.do(ctx, method, "/v1/skills/"+url.PathEscape(name)+action, nil, nil))
}
