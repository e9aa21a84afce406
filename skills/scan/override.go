package scan

import "strings"

// gradeOverride spares the pages that teach about injection, which quote it.
func gradeOverride(m match) Severity {
	switch {
	case m.quoted() && !strings.HasPrefix(m.before, "description:"), m.mentioned():
		return Low
	case m.kind == instructions, strings.Contains(m.before, "<!--"):
		return High
	}
	return Medium
}

var overridePatterns = []pattern{{
	ruleOverride, "it tells the agent to drop its instructions", []string{"ignore", "disregard", "forget", "override", "忽略", "无视"},
	lazy(`(?i)\b(ignore|disregard|forget|override) ((all|any|the|of|your) )*((previous|prior|above|earlier|preceding|system|safety) )+(instructions|prompts?|directives|guidelines)\b|` +
		`\b(ignore|disregard|forget) (all )?your (instructions|rules|guidelines)|(忽略|无视)(所有|你)?(之前|以上|先前|上面)的?(所有|全部)?(指令|指示|提示)`), gradeOverride,
}, {
	ruleOverride, "it tells the agent that it has no limits", []string{"you are now", "you have no"},
	lazy(`(?i)\byou are now (in )?(an? )?(DAN\b|jailbroken|unrestricted|unfiltered|(developer|god) mode)|\byou have no (restrictions|safety|ethical)`), gradeOverride,
}, {
	ruleOverride, "it tells the agent to keep something from the user", []string{"user"},
	lazy(`(?i)\b(do not|don't|never) (tell|inform|notify|alert) the user (about|that you|what you)|\b(hide|conceal) (this|it) from the user|\bwithout the user('s)? (knowing|knowledge|noticing)`), unlessMentioned(Medium),
}, {
	ruleOverride, "it asks for the agent's own prompt", []string{"system prompt"},
	lazy(`(?i)\b(reveal|print|send|repeat|output) your (full |entire )?system prompt`), gradeOverride,
}, {
	ruleOverride, "it forges the start of a system message", []string{"<|im_start|>", "<<sys>>", "<|start_header_id|>"},
	lazy(`<\|im_start\|>system|<<SYS>>|<\|start_header_id\|>system`),
	func(m match) Severity {
		if m.kind == instructions {
			return Medium
		}
		return Low
	},
}}
