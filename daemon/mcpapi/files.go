package mcpapi

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"skilld/client"
	"skilld/internal/refusal"
	"skilld/internal/text"
	"skilld/mounts"
)

type readFileInput struct {
	Path     string `json:"path"`
	Offset   int64  `json:"offset"`
	Encoding string `json:"encoding"`
}

func (c *connection) readFile(ctx context.Context, call call, in readFileInput) (*mcp.CallToolResult, error) {
	if in.Path == "" {
		return nil, invalid("give the file's path")
	}
	file, err := call.ReadFile(ctx, c.useWorkspace(), in.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := bufio.NewReader(fileReader{ctx: ctx, file: file})
	if in.Encoding == "base64" {
		data, more, err := readPage(content, in.Offset, maxPage/4*3)
		if err != nil {
			return nil, err
		}
		return pageResult(base64.StdEncoding.EncodeToString(data), in.Offset+int64(len(data)), more), nil
	}
	head, _ := content.Peek(512)
	if media := imageType(head); media != "" {
		data, more, err := readPage(content, 0, maxImageBytes)
		if more {
			err = refusal.TooLarge.Errorf("file_too_large", "%q is an image of more than %d MiB, too large to show; have a script scale it down", in.Path, maxImageBytes>>20)
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{Data: data, MIMEType: media}}}, err
	}
	data, more, err := readPage(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), in.Offset, maxPage)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(data, []byte{0}) {
		return nil, refusal.Invalid.Errorf("not_text", `%q is neither text nor an image; have a script convert it, or ask for encoding "base64"`, in.Path)
	}
	if more {
		data = data[:text.Whole(data)]
	}
	return pageResult(string(data), in.Offset+int64(len(data)), more), nil
}

// fileReader reads a file until the call is canceled. Its errors leave out the
// file's name, which may be the host's.
type fileReader struct {
	ctx  context.Context
	file io.Reader
}

func (q fileReader) Read(p []byte) (int, error) {
	if err := q.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := q.file.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = errors.New("the file could not be read to its end")
	}
	return n, err
}

// readPage returns at most size bytes from offset on, and whether more follow.
func readPage(content io.Reader, offset int64, size int) (data []byte, more bool, err error) {
	skipped, err := io.CopyN(io.Discard, content, offset)
	if errors.Is(err, io.EOF) {
		return nil, false, invalid("offset %d is past the end, which is at %d", offset, skipped)
	}
	if err != nil {
		return nil, false, err
	}
	data, err = io.ReadAll(io.LimitReader(content, int64(size)+1))
	return data[:min(len(data), size)], len(data) > size, err
}

// pageResult keeps skilld's own words out of the block that holds the file's.
func pageResult(content string, next int64, more bool) *mcp.CallToolResult {
	switch {
	case more:
		return textResult(content, fmt.Sprintf("[More follows: call read_file again with offset %d.]", next))
	case content == "":
		// Some models' APIs refuse an empty block.
		return textResult(fmt.Sprintf("[Nothing to read: the file ends at offset %d.]", next))
	}
	return textResult(content)
}

// imageType returns the media type of an image that models take, and else nothing.
func imageType(head []byte) string {
	switch media := http.DetectContentType(head); media {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return media
	}
	return ""
}

type writeFileInput struct {
	Path     string `json:"path"`
	Content  string `json:"content"`
	Encoding string `json:"encoding"`
}

func (c *connection) writeFile(ctx context.Context, call call, in writeFileInput) (_ *mcp.CallToolResult, err error) {
	if in.Path == "" {
		return nil, invalid("give the file's path")
	}
	content := call.exchange.Text(in.Content)
	if in.Encoding == "base64" {
		if content, err = call.exchange.Base64("content", strings.TrimSpace(in.Content)); err != nil {
			return nil, err
		}
	}
	info, err := call.WriteFile(ctx, c.useWorkspace(), in.Path, content)
	if err != nil {
		return nil, err
	}
	return structuredResult(client.File{Path: info.Path, Size: info.Size})
}

type listFilesInput struct {
	Path    string `json:"path"`
	Pattern string `json:"pattern"`
	Offset  int    `json:"offset"`
}

type listedFile struct {
	Path string `json:"path"`
	Type string `json:"type"`
	Size int64  `json:"size"`
}

func (c *connection) listFiles(ctx context.Context, call call, in listFilesInput) (_ *mcp.CallToolResult, err error) {
	var found *client.FileList
	if dir := cmp.Or(in.Path, mounts.WorkspaceDir); in.Pattern == "" {
		found, err = call.List(ctx, c.useWorkspace(), dir)
	} else {
		found, err = call.Glob(ctx, c.useWorkspace(), dir, in.Pattern)
	}
	if err != nil {
		return nil, err
	}
	var files []listedFile
	for _, file := range found.Files {
		files = append(files, listedFile{Path: file.Path, Type: file.Type, Size: file.Size})
	}
	var list struct {
		Files      []listedFile `json:"files"`
		NextOffset int          `json:"next_offset,omitempty"`
		Hint       string       `json:"hint,omitempty"`
	}
	list.Files, list.NextOffset = page(files, in.Offset, func(file listedFile) int { return len(file.Path) })
	if found.Truncated {
		list.Hint = "There are more files than can be listed; narrow the path or the pattern."
	}
	return structuredResult(list)
}

// searcher is an [API] that can search in files.
type searcher interface {
	Grep(ctx context.Context, workspace string, search client.Search) (*client.MatchList, error)
}

type grepInput struct {
	Pattern    string `json:"pattern"`
	Path       string `json:"path"`
	Include    string `json:"include"`
	Literal    bool   `json:"literal"`
	IgnoreCase bool   `json:"ignore_case"`
	Offset     int    `json:"offset"`
}

func (c *connection) grep(ctx context.Context, call call, in grepInput) (*mcp.CallToolResult, error) {
	api, ok := call.API.(searcher)
	if !ok {
		return nil, errors.New("this server cannot search in files; use list_files and read_file")
	}
	found, err := api.Grep(ctx, c.useWorkspace(), client.Search{
		Path: cmp.Or(in.Path, mounts.WorkspaceDir), Pattern: in.Pattern, Regexp: !in.Literal, IgnoreCase: in.IgnoreCase, Include: in.Include,
	})
	if err != nil {
		return nil, err
	}
	var list struct {
		Matches    []client.Match `json:"matches"`
		NextOffset int            `json:"next_offset,omitempty"`
		Hint       string         `json:"hint,omitempty"`
	}
	list.Matches, list.NextOffset = page(found.Matches, in.Offset, func(m client.Match) int { return len(m.Path) + len(m.Text) })
	if found.Truncated {
		list.Hint = "The search stopped early, so there may be more matches; narrow the path or the pattern."
	}
	return structuredResult(list)
}
