package skills

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"skilld/internal/suggest"
	"skilld/internal/text"
	"skilld/skills/internal/markdown"
)

// How many pages, and problems with links, one skill's validation takes.
const (
	maxPages        = 500
	maxLinkProblems = 100
)

// links checks SKILL.md and the pages that it leads to. Those are often copied
// from elsewhere, links and all, and so only get warnings.
func (v *validation) links(file string) {
	limit := len(v.problems) + maxLinkProblems
	pages := []string{file}
	for i := 0; i < min(len(pages), maxPages); i++ {
		for _, link := range v.linksOf(pages[i]) {
			name, local := linkedFile(link.Target)
			if !local || len(v.problems) >= limit {
				continue
			}
			target := path.Join(path.Dir(pages[i]), name)
			severity, fault := v.checkLink(target)
			if fault == "" {
				if strings.EqualFold(path.Ext(target), ".md") && len(pages) < maxPages && !slices.Contains(pages, target) {
					pages = append(pages, target)
				}
				continue
			}
			// A bare word, as in [title](url), is likely a placeholder.
			if i > 0 || !strings.ContainsAny(name, "./") {
				severity = Warning
			}
			p := v.skill.problem(severity, link.Line, "the link to %.200q %s", link.Target, fault)
			p.Path, p.HostPath = path.Join(v.skill.ID(), pages[i]), filepath.Join(v.skill.Dir, pages[i])
			v.problems = append(v.problems, p)
		}
	}
}

func (v *validation) linksOf(page string) []markdown.Link {
	data, err := readSkillFile(v.skill.Dir, page)
	if err != nil {
		return nil
	}
	return markdown.Links(text.DecodeLines(data))
}

// linkedFile returns the relative path that a link names, if it names one.
func linkedFile(target string) (string, bool) {
	name, _, _ := strings.Cut(target, "#")
	name, _, _ = strings.Cut(name, "?")
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	first, _, _ := strings.Cut(name, "/")
	template := strings.ContainsAny(name, "{}<>$*…") || strings.Contains(name, "...")
	return name, first != "" && first != "~" && !strings.Contains(first, ":") && !template
}

func (v *validation) checkLink(target string) (Severity, string) {
	if !filepath.IsLocal(target) {
		// Beside an installed skill's link lie the other skills.
		if _, err := os.Stat(filepath.Join(v.skill.at, target)); err != nil {
			return Error, "leaves the skill's folder, and leads to no file"
		}
		return Warning, "leaves the skill's folder, so it breaks when the skill is installed alone"
	}
	name := filepath.Join(v.skill.Dir, target)
	if _, err := os.Stat(name); err == nil {
		return "", ""
	}
	var near []string
	entries, _, _ := readDir(os.OpenFile, filepath.Dir(name))
	for _, entry := range entries[:min(len(entries), maxListed)] {
		near = append(near, entry.Name())
	}
	return Error, "leads to no file" + suggest.DidYouMean(path.Base(target), near)
}
