package hostimage

import (
	"path"
	"slices"
	"strings"

	"skilld/images/internal/etc"
	"skilld/internal/refusal"
	"skilld/sandbox"
)

// addSystem shows /usr, less its local data, and the top-level folders that
// are links into it on most hosts.
func (b *builder) addSystem() error {
	if b.isHidden("/usr") {
		return refusal.Invalid.Errorf("image_unavailable",
			"the host image shows /usr, which must stay hidden here: keep skills, state and configuration in folders of their own")
	}
	for _, dir := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"} {
		b.show(dir)
	}
	if !b.shown("/usr") {
		return refusal.Unavailable.Errorf("image_unavailable", "the host image needs a readable /usr folder: choose an OCI image with --image")
	}
	b.coverLocalData("/usr")
	if b.isDir("/usr/local") {
		b.coverLocalData("/usr/local")
	}
	b.cover("/usr/lib/node_modules/npm/npmrc")
	b.cover("/usr/local/lib/node_modules/npm/npmrc")
	// Service accounts have homes such as /bin and /usr/sbin.
	if b.home != "" && b.home != "/usr" && b.home != "/usr/local" && !isProgramFolder(path.Base(b.home)) {
		b.cover(b.home)
	}
	return nil
}

// isProgramFolder reports whether a folder of /usr or /usr/local with this name
// is known to hold only programs and what ships with them.
func isProgramFolder(name string) bool {
	switch name {
	case "bin", "sbin", "lib", "lib32", "lib64", "libx32", "libexec", "include", "share", "man", "games",
		"local", "java", "texlive", "aws-cli":
		return true
	}
	return strings.Contains(name, "-linux-") // a toolchain
}

// coverLocalData covers all in prefix that is not programs. A package with a
// folder of its own, such as /usr/local/go, stays, without its local data.
func (b *builder) coverLocalData(prefix string) {
	for _, name := range b.list(prefix) {
		dir := prefix + "/" + name
		switch {
		case isProgramFolder(name):
		case isLocalData(name) || !b.isDir(dir) || !b.isDir(dir+"/bin"):
			b.cover(dir)
		default:
			for _, item := range b.list(dir) {
				// Go keeps its standard library in src.
				if isLocalData(item) && (name != "go" || item != "src") {
					b.cover(dir + "/" + item)
				}
			}
		}
	}
}

func isLocalData(name string) bool {
	switch name {
	case "etc", "conf", "config", "var", "data", "log", "logs", "src", "home", "tmp", "private", "certs",
		"envs", "pkgs", "conda-meta", "condarc", "condarc.d", "npmrc", "pip.conf", "config.toml", "credentials", "credentials.toml":
		return true
	}
	return strings.HasPrefix(name, ".")
}

// neededInEtc reports whether programs need this item of the host's /etc, and
// it is no place for a secret.
func neededInEtc(name string) bool {
	switch name {
	case "ld.so.cache", "alternatives", "fonts", "mime.types", "protocols", "services", "crypto-policies",
		"debian_version", "lsb-release", "libreoffice", "ghostscript", "papersize", "texmf", "groff", "matplotlibrc", "chromium.d",
		"java", "python3":
		return true
	}
	for _, prefix := range []string{"ld-musl-", "python3.", "java-", "ImageMagick-"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// utc is a time zone file with one zone and no transitions (RFC 8536).
const utc = "TZif" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
	"\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x01" + "\x00\x00\x00\x04" +
	"\x00\x00\x00\x00\x00\x00" + "UTC\x00"

func (b *builder) addEtc() {
	b.addFile("/etc/passwd", "root:x:0:0:root:/root:/bin/false\n"+etc.User("/bin/sh")+"nobody:x:65534:65534:nobody:/:/bin/false\n")
	b.addFile("/etc/group", "root:x:0:\n"+etc.Group()+"nogroup:x:65534:\n")
	b.addFile("/etc/hosts", etc.Hosts)
	b.addFile("/etc/hostname", etc.Hostname)
	b.addFile("/etc/resolv.conf", "")
	b.addFile("/etc/machine-id", etc.MachineID)
	b.addFile("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\nprotocols: files\nservices: files\n")
	b.addFile("/etc/timezone", "UTC\n")
	// Some libraries take the zone's name from the link.
	if b.exists("/usr/share/zoneinfo/UTC") {
		b.add(sandbox.Entry{Path: "/etc/localtime", Link: "/usr/share/zoneinfo/UTC"})
	}
	b.addFile("/etc/localtime", utc)
	b.add(sandbox.Entry{Path: "/etc/mtab", Link: "/proc/self/mounts"})
	b.add(sandbox.Entry{Path: "/run"})

	for _, name := range b.list("/etc") {
		if !neededInEtc(name) {
			continue
		}
		b.show("/etc/" + name)
		if strings.HasPrefix(name, "java-") {
			b.cover("/etc/" + name + "/management/jmxremote.password")
		}
	}
	for _, name := range []string{
		"/etc/os-release", "/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf", "/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts",
		// These programs do not start without them. The files beside them can hold passwords.
		"/etc/maven/m2.conf", "/etc/maven/logging/simplelogger.properties", "/etc/R/Renviron", "/etc/R/ldpaths", "/etc/R/Makeconf",
		"/var/cache/fontconfig", "/var/lib/ghostscript", "/var/lib/libreoffice", "/var/lib/texmf",
	} {
		b.showTarget(name)
	}
	b.addCertificates()
}

// showTarget shows what a path of the system's own leads to, and the symlinks
// on the way.
func (b *builder) showTarget(name string) bool {
	resolved, links := b.resolve(name)
	if !withinAny(resolved, "/etc", "/usr", "/var/lib", "/var/cache") || b.isHidden(resolved) {
		return false
	}
	for _, link := range links {
		b.add(link)
	}
	b.show(resolved)
	return true
}

// addCertificates shows the bundle of trusted authorities alone: servers' keys
// are often kept in the folder around it.
func (b *builder) addCertificates() {
	bundles := []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem", "/etc/pki/tls/cert.pem"}
	bundles = slices.DeleteFunc(bundles, func(name string) bool { return !b.showTarget(name) })
	if len(bundles) > 0 {
		b.Env = append(b.Env, "SSL_CERT_FILE="+bundles[0])
	}
}
