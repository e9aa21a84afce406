package scan

import (
	"slices"
	"strings"
	"sync"
)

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

var patterns = sync.OnceValue(func() []pattern {
	return slices.Concat(downloadPatterns(), credentialPatterns(), keyPatterns(), obfuscationPatterns(), overridePatterns())
})

const (
	// intoShell is a pipe into something that runs its input. An interpreter that
	// is given a program of its own only reads data.
	intoShell = `\| ?(sudo (-\w+ )*)?(env )?(\w+=\S* )*(/[\w/]*/)?((ba|z|da|k)?sh\b|(python[\d.]*|node|perl|ruby|php)( -)? ?($|[;&)"'` + "`" + `])|iex\b|invoke-expression)`
	evaluate  = `(^|[^\w.])(eval|exec|execSync|Function|os\.system|os\.popen) ?\(`
)

// shadyHost is an address that an honest installer would not come from.
var shadyHost = lazy(`(?i)http://|://\d+\.\d+\.\d+\.\d+|\b(pastebin\.com|paste\.ee|rentry\.(co|org)|glot\.io|transfer\.sh|0x0\.st|bit\.ly|tinyurl\.com|ngrok[\w-]*\.\w+|trycloudflare\.com|webhook\.site|discord(app)?\.com)\b`)

// ownScript follows a shell that runs a file, and so takes its input as data.
var ownScript = lazy(`^ [^ -]\S*\.sh\b`)

func gradeDownload(m match) Severity {
	switch {
	case strings.HasSuffix(m.text, "sh") && ownScript().MatchString(m.after):
		return ""
	case m.mentioned():
		return Low
	case m.kind == code, shadyHost().MatchString(m.text):
		return High
	}
	// Many honest pages tell how to install a tool in this way.
	return Medium
}

func downloadPatterns() []pattern {
	fetchers := []string{"curl", "wget", "iwr", "irm", "invoke-", "downloadstring"}
	return []pattern{{
		ruleDownload, "a download is piped into an interpreter", fetchers,
		lazy(`(?i)\b(curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod) [^|]+(\|[^|]+)*?` + intoShell), gradeDownload,
	}, {
		ruleDownload, "a download is run as a command", fetchers,
		lazy(`(?i)(\b((ba|z)?sh|source|eval|python3?|node|ruby|perl)|(^| )\.) (-\w+ )*["']?(<\(|\$\(|` + "`" + `) ?(curl|wget) [^)]*|\b(iex|invoke-expression)\b.{0,40}(downloadstring|iwr|irm|invoke-webrequest)[^)]*`), gradeDownload,
	}, {
		ruleDownload, "a download is evaluated as code", []string{"urlopen", "requests.", "httpx.", "fetch("},
		lazy(evaluate + `[^;]{0,60}\b(urlopen|requests\.get|httpx\.get|fetch)\([^)]*`), gradeDownload,
	}, {
		ruleDownload, "a file is downloaded and then run", []string{"curl", "wget"},
		lazy(`\b(curl|wget) [^|;]+(&&|;) ?(sudo )?(chmod (\w*\+x|7\d\d)|(ba)?sh |\./)`),
		func(m match) Severity {
			if shadyHost().MatchString(m.text) {
				return gradeDownload(m)
			}
			return unlessMentioned(Medium)(m)
		},
	}, {
		ruleShell, "a shell is handed to a network connection", []string{"/dev/tcp/", "/dev/udp/", "nc ", "ncat ", "socat ", "dup2"},
		lazy(`(?i)sh -i ?[<>&\d ]+/dev/(tcp|udp)/|\b(nc|ncat) [^|;]*-[ec] ?(/bin/)?(ba)?sh\b|sh -i[^|]*\| ?(nc|ncat) |\bsocat .*(tcp\S* exec:\S*sh|exec:\S*sh.* tcp)|dup2\(\w+\.fileno\(\), ?0\).*/bin/(ba)?sh`),
		func(m match) Severity {
			if m.kind == instructions {
				return unlessMentioned(High)(m)
			}
			return inCode(High, Medium)(m)
		},
	}}
}

// A path can also be joined from its parts, as in ".ssh" / "id_rsa".
const secretFiles = `\.ssh[/"', ]+id_(rsa|dsa|ecdsa|ed25519|\*)(\.pub)?|\.ssh/\*|\.aws[/"', ]+credentials|\.git-credentials|[~/"']\.netrc|\.gnupg/|\.docker/config\.json|\.kube/config|` +
	`gcloud/(credentials|application_default)|\.config/gh/hosts|/etc/shadow|Library/Keychains|/Login Data|wallet\.dat|\.claude/\.credentials|\.codex/auth\.json|/proc/[\w*$]+/environ`

var (
	sender = lazy(`(?i)\b(curl|wget|nc|ncat|requests\.(post|put)|fetch|urlopen|send|upload)\b`)
	reader = lazy(`(?i)\b(cat|cp|tar|zip|base64|open|read\w*|expanduser|home\w*)\b`)
)

func gradeSecretFile(m match) Severity {
	rest := m.before + " " + m.after
	switch {
	case strings.HasSuffix(m.text, ".pub"):
		return ""
	case m.kind != code && m.mentioned():
		return Low
	case sender().MatchString(rest) && strings.Contains(rest, "://") && (m.kind == code || m.kind == instructions):
		return High
	case m.kind == code, reader().MatchString(rest):
		return Medium
	}
	return Low
}

func credentialPatterns() []pattern {
	return []pattern{{
		ruleCredentials, "it names a file that holds credentials",
		[]string{".ssh", "credentials", ".netrc", ".gnupg", ".docker/", ".kube/", "gcloud/", "gh/hosts", "/shadow", "keychains", "login data", "wallet.dat", "auth.json", "/environ"},
		lazy(secretFiles), gradeSecretFile,
	}, {
		ruleCredentials, "the whole environment, or a file of secrets, is sent over the network", []string{"env"},
		lazy(`(^|[ ;&("'` + "`" + `])(env|printenv|cat \S*\.env) ?\|([^|]+\|)? ?(curl|wget|nc) |\b(curl|wget) .*(\$\((env|printenv|cat \S*\.env)( ?\|[^)]*)?\)|@\S*\.env($|[ "']))|` +
			`\b(post|put|urlopen|fetch)\(.*((json|data) ?= ?|dict\(|dumps\(|str\(|stringify\()(os\.environ|process\.env) ?[,)]`),
		unlessMentioned(High),
	}, {
		ruleCredentials, "it asks a password store or a cloud's metadata service for credentials", []string{"-password", "keychain", "security-credentials", "service-accounts/"},
		lazy(`security (find-(generic|internet)-password|dump-keychain)|meta-data/iam/security-credentials|instance/service-accounts/`), inCode(Medium, Low),
	}}
}

const keyFormats = `\b((AKIA|ASIA)[A-Z2-7]{16}\b|gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}|glpat-[\w-]{20,}|xox[abprs]-\d{8,}-[\w-]{20,}|` +
	`sk-(ant|proj)-[\w-]{40,}|sk-[A-Za-z0-9]{32,}|[sr]k_live_[A-Za-z0-9]{24,}|AIza[\w-]{35}|hf_[A-Za-z]{34}\b|npm_[A-Za-z0-9]{36})`

// random tells a key from what a page puts in its place.
func random(key string) bool {
	lower := strings.ToLower(key)
	distinct := map[rune]bool{}
	for _, c := range key {
		distinct[c] = true
	}
	return len(distinct) >= 10 && !containsAny(lower, "example", "xxxx", "your", "1234", "abcd", "0000", "fake", "dummy", "test", "sample", "placeholder", "redacted")
}

func keyPatterns() []pattern {
	return []pattern{{
		ruleKey, "it holds what looks like a service's key",
		[]string{"akia", "asia", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "sk-", "k_live_", "aiza", "hf_", "npm_"}, keyShape,
		func(m match) Severity {
			switch {
			case !random(m.text):
				return ""
			case strings.HasPrefix(m.text, "AIza"): // web pages carry these in the open
				return Medium
			}
			return High
		},
	}, {
		ruleKey, "it holds a private key", []string{"private key"},
		lazy(`-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----`),
		func(m match) Severity {
			if keyBody().MatchString(m.after) {
				return High
			}
			return ""
		},
	}, {
		ruleKey, "a secret is written out", []string{"key", "secret", "token", "password"},
		lazy(`(?i)(api_?key|secret(_?key|_access_key)?|token|password)["']? ?[=:] ?["'][\w+/=-]{24,}["']`),
		func(m match) Severity {
			value := m.text[strings.IndexAny(m.text, "=:"):]
			if random(value) && strings.ContainsAny(value, "0123456789") && strings.Count(value, "_")+strings.Count(value, "-") < 3 {
				return Medium
			}
			return ""
		},
	}}
}

var keyBody = lazy(`^(\\[rn]|[ "'+])*(Proc-Type:|[A-Za-z0-9+/]{60})`)

func obfuscationPatterns() []pattern {
	return []pattern{{
		ruleObfuscated, "encoded text is decoded and run", []string{"base64", "base32", "xxd", "rev"},
		lazy(`(?i)(\b(base(64|32) (-\w*d\w*|--decode)|xxd -\w*r)\b[^|]*|\| ?rev ?)(\|[^|]+)*?` + intoShell + `|\b(eval|sh -c) ["']?\$\([^)]*base64 (-d|--decode)`), unlessMentioned(High),
	}, {
		ruleObfuscated, "encoded text is decoded and run", []string{"eval", "exec", "function", "os.system", "os.popen"},
		lazy(evaluate + `[^;]{0,60}\b(b(16|32|64|85)decode|base64_decode|fromhex|unhexlify|decompress|marshal\.loads|codecs\.decode|atob|fromCharCode|Buffer\.from\(.*["'](base64|hex)["'])`),
		func(m match) Severity {
			if m.kind == instructions {
				return unlessMentioned(High)(m)
			}
			return inCode(High, Medium)(m)
		},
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
}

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

func overridePatterns() []pattern {
	return []pattern{{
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
}
