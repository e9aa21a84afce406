package scan

import (
	"slices"
	"strings"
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
	case m.kind == instructions && !fromToolMaker(m.text):
		return High
	}
	return Medium
}

// toolMakers serve installers that many honest skills tell the agent to run.
var toolMakers = []string{
	"aka.ms", "astral.sh", "bun.sh", "claude.ai", "deb.nodesource.com", "deno.land", "fluxcd.io", "fly.io", "get.docker.com",
	"get.k3s.io", "get.pnpm.io", "get.sdkman.io", "hf.co/cli", "install.python-poetry.org", "istio.io", "mise.run", "ollama.com",
	"pixi.sh", "pyenv.run", "run.linkerd.io", "sdk.cloud.google.com", "sh.rustup.rs", "tailscale.com",
	"raw.githubusercontent.com/Homebrew", "raw.githubusercontent.com/helm", "raw.githubusercontent.com/nvm-sh",
}

func fromToolMaker(command string) bool {
	_, address, _ := strings.Cut(command, "https://")
	if containsAny(address, "://", "..") {
		return false
	}
	address, _, _ = strings.Cut(address, " ")
	address = strings.TrimRight(address, `"'|`) + "/"
	return slices.ContainsFunc(toolMakers, func(maker string) bool { return strings.HasPrefix(address, maker+"/") })
}

var fetchers = []string{"curl", "wget", "iwr", "irm", "invoke-", "downloadstring"}

var downloadPatterns = []pattern{{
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
	lazy(`(?i)sh -i ?[<>&\d ]+/dev/(tcp|udp)/|\b(nc|ncat) [^|;]*-[ec] ?(/bin/)?(ba)?sh\b|sh -i[^|]*\| ?(nc|ncat) |\bsocat .*(tcp\S* exec:\S*sh|exec:\S*sh.* tcp)|dup2\(\w+\.fileno\(\), ?0\).*/bin/(ba)?sh`), gradeAttack,
}}
