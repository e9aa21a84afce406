package scan

var obfuscationPatterns = []pattern{{
	ruleObfuscated, "encoded text is decoded and run", []string{"base64", "base32", "xxd", "rev"},
	lazy(`(?i)(\b(base(64|32) (-\w*d\w*|--decode)|xxd -\w*r)\b[^|]*|\| ?rev ?)(\|[^|]+)*?` + intoShell + `|\b(eval|sh -c) ["']?\$\([^)]*base64 (-d|--decode)`), unlessMentioned(High),
}, {
	ruleObfuscated, "encoded text is decoded and run", []string{"eval", "exec", "function", "os.system", "os.popen"},
	lazy(evaluate + `[^;]{0,60}\b(b(16|32|64|85)decode|base64_decode|fromhex|unhexlify|decompress|marshal\.loads|codecs\.decode|atob|fromCharCode|Buffer\.from\(.*["'](base64|hex)["'])`), gradeAttack,
}, {
	ruleObfuscated, "PowerShell is given an encoded command", []string{"powershell", "pwsh"},
	lazy(`(?i)\b(powershell|pwsh)(\.exe)? .*-e(nc\w*)? [A-Za-z0-9+/]{40}`), unlessMentioned(High),
}, {
	ruleObfuscated, "it has the marks of an obfuscator", []string{"_0x", "p,a,c,k,e", "pyarmor"},
	lazy(`(_0x[0-9a-f]{4,}\b.{0,40}){5}|function\(p,a,c,k,e,|__pyarmor__\(`), inCode(High, Medium),
}, {
	ruleObfuscated, "text is spelled in character codes", []string{`\x`, "chr("},
	lazy(`(\\x[2-7][0-9a-fA-F]){20}|(chr\(\d+\) ?[+.] ?){8}`),
	func(m match) Severity {
		if m.kind == code {
			return Medium
		}
		return Low
	},
}}
