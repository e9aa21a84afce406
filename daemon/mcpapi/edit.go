package mcpapi

import (
	"bytes"
	"context"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/internal/refusal"
)

// maxEdited bounds a file before and after an edit, which holds it in memory.
const maxEdited = 2 << 20

var errTooLargeToEdit = refusal.TooLarge.Errorf("file_too_large", "a file can have at most %d MiB before and after an edit; have a script change it", maxEdited>>20)

type editFileInput struct {
	Path       string `json:"path"`
	OldText    string `json:"old_text"`
	NewText    string `json:"new_text"`
	ReplaceAll bool   `json:"replace_all"`
}

func (c *connection) editFile(ctx context.Context, call call, in editFileInput) (*mcp.CallToolResult, error) {
	if in.Path == "" {
		return nil, invalid("give the file's path")
	}
	c.editing.Lock()
	defer c.editing.Unlock()
	file, err := call.ReadFile(ctx, c.useWorkspace(), in.Path)
	if err != nil {
		return nil, err
	}
	data, more, err := readPage(fileReader{ctx: ctx, file: file}, 0, maxEdited)
	file.Close()
	switch {
	case err != nil:
		return nil, err
	case more:
		return nil, errTooLargeToEdit
	case bytes.Contains(data, []byte{0}):
		return nil, refusal.Invalid.Errorf("not_text", "%q is binary or UTF-16, and cannot be edited; replace it with write_file, or have a script change it", in.Path)
	}
	edited, count, err := replace(string(data), in)
	if err != nil {
		return nil, err
	}
	// The file API keeps the mode of a file that it replaces.
	info, err := call.WriteFile(ctx, c.workspace, in.Path, strings.NewReader(edited))
	if err != nil {
		return nil, err
	}
	return structuredResult(struct {
		Path     string `json:"path"`
		Size     int64  `json:"size"`
		Replaced int    `json:"replaced"`
	}{Path: info.Path, Size: info.Size, Replaced: count})
}

// replace takes CRLF for LF while it searches. New text gets the ending of the line
// where it starts, and no byte outside a match changes.
func replace(content string, in editFileInput) (edited string, count int, err error) {
	withLF := func(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }
	plain, oldText, newText := withLF(content), withLF(in.OldText), withLF(in.NewText)
	first := strings.Index(plain, oldText)
	switch {
	case oldText == "":
		return "", 0, invalid("old_text is empty; give the text to replace, or create the file with write_file")
	case oldText == newText:
		return "", 0, invalid("old_text and new_text are the same, so nothing would change")
	case first < 0:
		return "", 0, refusal.Invalid.Errorf("no_match", "old_text does not occur in %q; read the file, and copy the text with its spaces and tabs", in.Path)
	}
	if second := strings.Index(plain[first+1:], oldText); second >= 0 && !in.ReplaceAll {
		line := func(offset int) int { return 1 + strings.Count(plain[:offset], "\n") }
		return "", 0, refusal.Invalid.Errorf("ambiguous_match", "old_text occurs more than once in %q, first on lines %d and %d; add the text around it, or set replace_all",
			in.Path, line(first), line(first+1+second))
	}

	at := 0 // in content
	// advance returns the content that stands for the next n bytes of plain.
	advance := func(n int) string {
		from := at
		for ; n > 0; n, at = n-1, at+1 {
			if strings.HasPrefix(content[at:], "\r\n") {
				at++
			}
		}
		return content[from:at]
	}
	var b strings.Builder
	newWithCRLF, lineEnd, lastEnd := strings.ReplaceAll(newText, "\n", "\r\n"), -1, strings.LastIndexByte(content, '\n')
	for {
		before, after, found := strings.Cut(plain, oldText)
		if b.WriteString(advance(len(before))); b.Len() > maxEdited {
			return "", 0, errTooLargeToEdit
		} else if !found {
			return b.String(), count, nil
		}
		// A last line with no ending counts as having that of the line before it.
		if at > lastEnd {
			lineEnd = lastEnd
		} else if at > lineEnd {
			lineEnd = at + strings.IndexByte(content[at:], '\n')
		}
		if lineEnd > 0 && content[lineEnd-1] == '\r' {
			b.WriteString(newWithCRLF)
		} else {
			b.WriteString(newText)
		}
		advance(len(oldText))
		plain, count = after, count+1
	}
}
