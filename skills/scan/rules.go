package scan

import "slices"

// The rules' names are stored in exceptions and reports, so they never change.
const (
	ruleDownload    = "download-execute"
	ruleShell       = "remote-shell"
	ruleCredentials = "credential-access"
	ruleKey         = "embedded-key"
	ruleObfuscated  = "obfuscated-code"
	ruleHidden      = "hidden-unicode"
	ruleOverride    = "instruction-override"
	ruleUnscanned   = "unscanned"
)

var patterns = slices.Concat(downloadPatterns, credentialPatterns, keyPatterns, obfuscationPatterns, overridePatterns)

const (
	// intoShell is a pipe into something that runs its input. An interpreter that
	// is given a program of its own only reads data.
	intoShell = `\| ?(sudo (-\w+ )*)?(env )?(\w+=\S* )*(/[\w/]*/)?((ba|z|da|k)?sh\b|(python[\d.]*|node|perl|ruby|php)( -)? ?($|[;&)"'` + "`" + `])|iex\b|invoke-expression)`
	evaluate  = `(^|[^\w.])(eval|exec|execSync|Function|os\.system|os\.popen) ?\(`
)
