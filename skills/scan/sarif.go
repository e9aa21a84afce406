package scan

import (
	"net/url"
	"path"
	"slices"
)

// Report is the scan of one skill.
type Report struct {
	Skill string `json:"skill"`
	// Path is the skill's folder, as the reader of the report would name it.
	Path     string    `json:"path"`
	Blocked  bool      `json:"blocked"`
	Findings []Finding `json:"findings"`
}

type object = map[string]any

// SARIF returns a SARIF 2.1.0 log, to be encoded as JSON. Version is skilld's.
func SARIF(reports []Report, version string) any {
	var ids []string
	var rules []object
	for _, rule := range [][2]string{
		{ruleDownload, "Code is downloaded and run"},
		{ruleShell, "A shell is handed to a network connection"},
		{ruleCredentials, "Credentials are read or sent"},
		{ruleKey, "A key is written into the skill"},
		{ruleObfuscated, "Code is disguised"},
		{ruleHidden, "Characters hide or reorder text"},
		{ruleOverride, "Text overrides the agent's instructions"},
		{ruleUnscanned, "Something could not be scanned"},
	} {
		ids = append(ids, rule[0])
		rules = append(rules, object{"id": rule[0], "shortDescription": object{"text": rule[1]}, "properties": object{"tags": []string{"security"}}})
	}
	levels := map[Severity]string{High: "error", Medium: "warning", Low: "note"}
	results := []object{}
	for _, report := range reports {
		for _, f := range report.Findings {
			// An excerpt goes in the snippet: in a message, brackets would make links.
			region := object{"startLine": max(f.Line, 1)}
			if f.Excerpt != "" {
				region["snippet"] = object{"text": f.Excerpt}
			}
			location := object{"artifactLocation": object{"uri": uri(path.Join(report.Path, f.File))}, "region": region}
			results = append(results, object{
				"ruleId": f.Rule, "ruleIndex": slices.Index(ids, f.Rule), "level": levels[f.Severity],
				"message": object{"text": f.Message}, "locations": []object{{"physicalLocation": location}},
			})
		}
	}
	return object{
		"$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
		"version": "2.1.0",
		"runs":    []object{{"tool": object{"driver": object{"name": "skilld", "version": version, "rules": rules}}, "results": results}},
	}
}

func uri(name string) string {
	u := url.URL{Path: name}
	if path.IsAbs(name) {
		u.Scheme = "file"
	}
	return u.String()
}
