package scan

import "strings"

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

var credentialPatterns = []pattern{{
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

var keyPatterns = []pattern{{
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

var keyBody = lazy(`^(\\[rn]|[ "'+])*(Proc-Type:|[A-Za-z0-9+/]{60})`)
