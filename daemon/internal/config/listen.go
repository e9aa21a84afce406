package config

// Listen is the TCP listener.
type Listen struct{}

// Files returns the host paths that scripts must not read.
func (Listen) Files() []string { return nil }

func (d *decoder) listenFields(*Listen) fields { return nil }
