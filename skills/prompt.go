package skills

import "strings"

// Prompt returns the <available_skills> block for an agent's system prompt: the
// name, description and location of each enabled skill that wins its name.
func (s *Snapshot) Prompt() string {
	var b strings.Builder
	b.WriteString("<available_skills>\n")
	for _, skill := range s.Skills {
		if !skill.Enabled || skill.Shadowed {
			continue
		}
		b.WriteString("<skill>\n")
		writeElement(&b, "name", skill.Name)
		writeElement(&b, "description", skill.Description)
		writeElement(&b, "location", skill.Location)
		b.WriteString("</skill>\n")
	}
	b.WriteString("</available_skills>\n")
	return b.String()
}

// writeElement escapes only what XML needs in text. encoding/xml would also
// turn quotes and line breaks into numbers, which cost a model tokens.
func writeElement(b *strings.Builder, tag, text string) {
	b.WriteString("<" + tag + ">")
	for _, c := range text {
		switch {
		case c == '&':
			b.WriteString("&amp;")
		case c == '<':
			b.WriteString("&lt;")
		case c == '>':
			b.WriteString("&gt;")
		case c < ' ' && c != '\n' && c != '\t', c == 0xFFFE, c == 0xFFFF:
			b.WriteRune('\uFFFD') // XML has no way to write these
		default:
			b.WriteRune(c)
		}
	}
	b.WriteString("</" + tag + ">\n")
}
