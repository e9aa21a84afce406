package config

// Manage says how skills are chosen and installed.
type Manage struct{}

func (d *decoder) manageFields(*Manage) fields { return nil }

func (d *decoder) adminFields(*bool) fields { return nil }
