package httpapi

import "skilld/client"

// adminRoutes change the installed skills.
var adminRoutes = map[string]func(call) error{
	"POST /v1/skills":                 call.installSkill,
	"DELETE /v1/skills/{name...}":     func(c call) error { return c.reply(c.RemoveSkill(c.r.Context(), c.name())) },
	"POST /v1/skills/{name}/rollback": func(c call) error { return c.reply(c.RollBackSkill(c.r.Context(), c.name())) },
	"POST /v1/skills/{name}/enable":   func(c call) error { return c.reply(c.EnableSkill(c.r.Context(), c.name())) },
	"POST /v1/skills/{name}/disable":  func(c call) error { return c.reply(c.DisableSkill(c.r.Context(), c.name())) },
	"GET /v1/installed":               func(c call) error { return c.reply(c.InstalledSkills(c.r.Context())) },
}

func (c call) installSkill() error {
	q := c.query()
	options := client.InstallOptions{Force: q.flag("force"), Path: q.text("path", ""), Origin: q.text("origin", "")}
	if err := q.check(); err != nil {
		return err
	}
	return c.reply(c.InstallSkill(c.r.Context(), sized{c.body(), c.r.ContentLength}, options))
}
