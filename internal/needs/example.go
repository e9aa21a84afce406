package needs

// IsExample reports whether a skill's file is there to be read, copied or tested with, not run.
func IsExample(name string) bool { return isExample(name) }
