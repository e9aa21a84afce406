package source

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// maxURLStart is more than any scheme, user and host take.
const maxURLStart = 1024

// hostOf returns host:port for a string that starts with the URL of a real server, and else "".
func hostOf(text string) string {
	if len(text) < 8 || text[0] != 'h' && text[0] != 'w' {
		return ""
	}
	scheme, rest, isURL := strings.Cut(text[:min(len(text), maxURLStart)], "://")
	if !isURL {
		return ""
	}
	port := map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}[scheme]
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest = rest[:end]
	}
	// The path may be interpolated straight after the host.
	rest = strings.TrimRight(rest[strings.LastIndex(rest, "@")+1:], hole)
	host, given, hasPort := strings.Cut(strings.ToLower(rest), ":")
	if n, err := strconv.ParseUint(given, 10, 16); port == "" || hasPort && (err != nil || n == 0) || strings.Trim(host, alnum+".-") != "" {
		return ""
	}
	labels := strings.Split(host, ".")
	if address, err := netip.ParseAddr(host); err == nil && (address.IsLoopback() || address.IsUnspecified()) || len(labels) < 2 || slices.Contains(labels, "") {
		return ""
	}
	isExample := slices.Contains(labels, "example") || slices.Contains([]string{"localhost", "test", "invalid"}, labels[len(labels)-1]) || strings.HasPrefix(host, "your")
	if isExample {
		return ""
	}
	return net.JoinHostPort(host, cmp.Or(given, port))
}

// isIdentifier reports whether a host's URLs mostly name a vocabulary or a licence.
func isIdentifier(host string) bool {
	return strings.HasPrefix(host, "schemas.") || strings.HasPrefix(host, "ns.") ||
		containsAny(host, "w3.org:", "purl.org:", "schema.org:", "schemastore.org:", "xmlns.com:", "apache.org:", "opensource.org:", "creativecommons.org:", "openoffice.org:", "oasis-open.org:")
}

// isAddress reports whether a name is like that of a server's address.
func isAddress(name string) bool {
	name = strings.ToLower(name)
	return containsAny(name, "url", "endpoint", "base", "host", "api", "server") && !containsAny(name, "namespace", "schema", "doc", "help", "author", "home")
}

// isRequest reports whether the parenthesis at i opens the arguments of a request.
func isRequest(ts tokens, i int) bool {
	if ts.at(i-1).kind != word || ts.isAny(i-2, "def", "function") {
		return false
	}
	callee := strings.ToLower(ts[i-1].text)
	switch callee {
	case "get", "post", "put", "patch", "delete", "head", "stream", "connect":
		return ts.is(i-2, ".") && containsAny(strings.ToLower(ts.at(i-3).text), "requests", "http", "session", "client", "axios", "driver", "websocket")
	case "fetchone", "fetchall", "fetchmany":
		return false
	case "urlopen", "urlretrieve", "axios", "got", "goto", "websocket", "read_csv", "read_json":
		return true
	}
	return containsAny(callee, "fetch", "download", "http", "get_json", "post_json", "getjson", "postjson") || strings.HasSuffix(callee, "request")
}

// request stands for the URL of a request, among the names that a value can flow to.
const request = "("

// hosts follows each URL to a request, through the names that it is assigned to or
// returned by. Names are told apart by spelling alone, in the whole file.
func hosts(ts tokens) (facts []Fact) {
	type url struct {
		at         int
		host, into string
	}
	var urls []url
	sources := map[string][]string{}
	requests, anyURL := false, slices.ContainsFunc(ts, func(t token) bool { return t.kind == str && hostOf(t.text) != "" })
	flows(ts, func(i int, into string) {
		t := &ts[i]
		if t.dead {
			return
		}
		// pandas mostly reads files.
		requests = requests || into == request && !ts.isAny(int(t.parent)-1, "read_csv", "read_json")
		if anyURL && t.kind == word && into != "" {
			sources[into] = append(sources[into], t.text)
		} else if host := hostOf(t.text); t.kind == str && host != "" {
			urls = append(urls, url{i, host, into})
		}
	})
	if requests {
		facts = append(facts, Fact{Kind: Request})
	}
	requested := map[string]bool{request: true}
	for queue := []string{request}; len(queue) > 0; queue = queue[1:] {
		for _, name := range sources[queue[0]] {
			if !requested[name] {
				requested[name], queue = true, append(queue, name)
			}
		}
	}
	for _, u := range urls {
		compared := ts.isAny(u.at-1, "==", "===", "!=", "!==") || ts.is(u.at+1, "in") || ts.isAny(u.at-2, "startswith", "startsWith", "includes", "replace")
		if compared || isIdentifier(u.host) && u.into != request || !requested[u.into] && !isAddress(u.into) && !strings.HasPrefix(u.host, "api.") {
			continue
		}
		f := ts.fact(Host, u.host, u.at)
		f.Time, f.Optional, f.Guessed = Later, false, !requested[u.into]
		facts = append(facts, f)
	}
	return facts
}

// flows calls visit for each word and string, with the name that its value goes into, or "".
func flows(ts tokens, visit func(i int, into string)) {
	// Whole is where all that stands in a bracket goes, and into where the present item does.
	type frame struct {
		whole, into string
		items       int
	}
	stack, function := []frame{{}}, ""
	for i := range ts {
		t := &ts[i]
		if t.pair >= 0 && int(t.pair) < i && len(stack) > 1 {
			stack = stack[:len(stack)-1]
		}
		top := &stack[len(stack)-1]
		if t.indent >= 0 {
			top.into = ""
		}
		switch {
		case t.kind == str:
			visit(i, top.into)
		case t.kind == word:
			switch t.text {
			case "def", "function":
				function, top.into = ts.at(i+1).text, ""
			case "return":
				top.into = function
			case "const", "let", "var", "if", "throw":
				top.into = top.whole
			case "headers", "Referer", "Origin", "help":
				top.into = ""
			default:
				visit(i, top.into)
			}
		case t.text == ";":
			top.into = ""
		case t.text == ",":
			// A request's URL is its first argument, or follows the method.
			if top.into, top.items = top.whole, top.items+1; top.whole == request && (top.items > 1 || ts.at(i-1).kind != str || len(ts[i-1].text) > 7) {
				top.into = ""
			}
		case t.text == "=" || t.text == ":":
			name := ts.assignee(i + 1)
			isKey := t.text == ":" || ts.is(int(t.parent), "(")
			if t.text == ":" && ts.isAny(i-2, "{", ",") {
				name = ts[i-1].text
			}
			if isKey && slices.Contains([]string{"base_url", "baseURL", "baseUrl", "api_base"}, name) || isKey && name == "url" && top.whole == request {
				top.into = request
			} else if name != "" && (!isKey || top.into == "" && isAddress(name)) {
				top.into = name
			} else if name == "Referer" || name == "Origin" {
				top.into = ""
			}
		case int(t.pair) > i:
			whole := top.into
			if t.text == "(" && isRequest(ts, i) {
				whole = request
			} else if t.text == "{" && ts.isAny(i-1, ")", "=>") {
				whole = ""
			}
			stack = append(stack, frame{whole: whole, into: whole})
		}
	}
}
