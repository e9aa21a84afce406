package config

// Inert returns what of a configuration says which skills there are, and which image and
// packages they have. It mounts and grants nothing, and leaves the state folder's settings alone.
func (c *Config) Inert() *Config {
	keep := func(l Layer) Layer {
		return Layer{Image: l.Image, Scripts: l.Scripts, Commands: l.Commands, Packages: l.Packages}
	}
	inert := Default()
	inert.Sources, inert.Backend = c.Sources, c.Backend
	inert.global = scope{Layer: keep(c.global.Layer), skills: map[string]skillEntry{}, patterns: c.global.patterns}
	for key, entry := range c.global.skills {
		inert.global.skills[key] = skillEntry{Layer: keep(entry.Layer), at: entry.at}
	}
	return inert
}
