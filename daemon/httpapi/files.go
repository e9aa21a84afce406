package httpapi

import (
	"io"
	"net/http"
	"time"

	"skilld/client"
	"skilld/mounts"
)

func (c call) readFile() error {
	q := c.query()
	path := q.required("path")
	if err := q.check(); err != nil {
		return err
	}
	file, err := c.ReadFile(c.r.Context(), c.name(), path)
	if err != nil {
		return err
	}
	defer file.Close()
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(&asProblems{ResponseWriter: c.w}, c.r, "", time.Time{}, file.(io.ReadSeeker))
	return nil
}

func (c call) writeFile() error {
	q := c.query()
	path := q.required("path")
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.WriteFile(c.r.Context(), c.name(), path, sized{c.body(), c.r.ContentLength}))
}

func (c call) deleteFile() error {
	q := c.query()
	path, recursive := q.required("path"), q.flag("recursive")
	if err := q.check(); err != nil {
		return err
	}
	return c.done(c.DeleteFile(c.r.Context(), c.name(), path, recursive))
}

func (c call) stat() error {
	q := c.query()
	path := q.required("path")
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.Stat(c.r.Context(), c.name(), path))
}

func (c call) list() error {
	q := c.query()
	path := q.text("path", mounts.WorkspaceDir)
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.List(c.r.Context(), c.name(), path))
}

func (c call) glob() error {
	q := c.query()
	path, pattern := q.text("path", mounts.WorkspaceDir), q.required("pattern")
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.Glob(c.r.Context(), c.name(), path, pattern))
}

func (c call) grep() error {
	q := c.query()
	search := client.Search{
		Path: q.text("path", mounts.WorkspaceDir), Pattern: q.required("pattern"), Include: q.text("include", ""),
		Regexp: q.flag("regexp"), IgnoreCase: q.flag("ignore_case"), MaxMatches: q.count("max_matches"),
	}
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.Grep(c.r.Context(), c.name(), search))
}
