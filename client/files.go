package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// FileInfo describes an item of a workspace or a skill.
type FileInfo struct {
	Path     string    `json:"path"`
	Type     string    `json:"type"` // file, folder, symlink or other
	Size     int64     `json:"size"`
	Mode     uint32    `json:"mode"` // permission bits
	Modified time.Time `json:"modified"`
}

// FileList is the answer to List and Glob.
type FileList struct {
	Files     []FileInfo `json:"files"`
	Truncated bool       `json:"truncated"`
}

// Search is a query for Grep.
type Search struct {
	Path       string // a file, or a folder to search throughout
	Pattern    string
	Regexp     bool // Pattern is RE2, not literal text
	IgnoreCase bool
	Include    string // a glob for a file's name or, with a slash, its path from Path
	MaxMatches int
}

// Match is one matching line.
type Match struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// MatchList is the answer to Grep.
type MatchList struct {
	Matches   []Match `json:"matches"`
	Truncated bool    `json:"truncated"`
}

// ReadFile streams a file. Like all file methods it takes a container path, and
// obeys the rules that a script does.
func (c *Client) ReadFile(ctx context.Context, workspace, path string) (io.ReadCloser, error) {
	return c.do(ctx, http.MethodGet, fileRoute(workspace, "files", path), nil, nil)
}

// WriteFile creates or replaces a file at once, and the folders above it.
func (c *Client) WriteFile(ctx context.Context, workspace, path string, content io.Reader) (*FileInfo, error) {
	header := map[string]string{"Content-Type": "application/octet-stream"}
	return decode[FileInfo](c.do(ctx, http.MethodPut, fileRoute(workspace, "files", path), header, content))
}

// DeleteFile removes a file or a folder, which must be empty unless recursive is set.
func (c *Client) DeleteFile(ctx context.Context, workspace, path string, recursive bool) error {
	return c.remove(ctx, fileRoute(workspace, "files", path, "recursive", strconv.FormatBool(recursive)))
}

// Stat describes what a path leads to.
func (c *Client) Stat(ctx context.Context, workspace, path string) (*FileInfo, error) {
	return get[FileInfo](ctx, c, fileRoute(workspace, "stat", path))
}

// List describes the items of a folder.
func (c *Client) List(ctx context.Context, workspace, path string) (*FileList, error) {
	return get[FileList](ctx, c, fileRoute(workspace, "list", path))
}

// Glob describes what matches a pattern, which starts at path unless it is absolute.
func (c *Client) Glob(ctx context.Context, workspace, path, pattern string) (*FileList, error) {
	return get[FileList](ctx, c, fileRoute(workspace, "glob", path, "pattern", pattern))
}

// Grep searches text files.
func (c *Client) Grep(ctx context.Context, workspace string, s Search) (*MatchList, error) {
	return get[MatchList](ctx, c, fileRoute(workspace, "grep", s.Path, "pattern", s.Pattern, "include", s.Include,
		"regexp", strconv.FormatBool(s.Regexp), "ignore_case", strconv.FormatBool(s.IgnoreCase), "max_matches", strconv.Itoa(s.MaxMatches)))
}

// fileRoute takes further query parameters as pairs of key and value.
func fileRoute(workspace, route, path string, more ...string) string {
	query := url.Values{}
	for pairs := append(more, "path", path); len(pairs) > 0; pairs = pairs[2:] {
		if pairs[1] != "" {
			query.Set(pairs[0], pairs[1])
		}
	}
	return workspacePath(workspace) + "/" + route + "?" + query.Encode()
}
