// Package testindex gives tests a pip index and an npm registry on loopback.
package testindex

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
)

// Index serves packages that it builds, as both pip's index and npm's registry.
type Index struct {
	*httptest.Server
	Downloads atomic.Int64
	Password  atomic.Value // wanted for every request, once set

	wheels map[string]map[string]string
}

// The first two stand in for the packages that the example skills use.
var (
	wheels = map[string]map[string]string{
		"tabulate": {"tabulate.py": "def tabulate(rows, headers, **_):\n    return '\\n'.join('| ' + ' | '.join(row) + ' |' for row in [headers, *rows])\n"},
		"alpha":    {"alpha.py": "def main():\n    print('alpha')\n", "alpha-99.0.dist-info/entry_points.txt": "[console_scripts]\nalpha-tool = alpha:main\n"},
		"beta":     {"beta.pth": "beta_home\n", "beta_home/beta.py": "NAME = 'beta'\n"},
	}
	tarballs = map[string]map[string]string{
		"marked": {"package.json": `{"name": "marked", "version": "15.99.0", "type": "module", "exports": "./index.js"}`,
			"index.js": "export const marked = { parse: (text) => text.replace(/^# (.*)/, '<h1>$1</h1>') };"},
		"gamma": {"package.json": `{"name": "gamma", "version": "15.99.0", "dependencies": {"delta": "*"}}`, "index.js": "module.exports = 'gamma+' + require('delta');"},
		"delta": {"package.json": `{"name": "delta", "version": "15.99.0"}`, "index.js": "module.exports = 'delta';"},
		"bun":   {"package.json": `{"name": "bun", "version": "15.99.0", "bin": {"bun": "cli.sh", "bunx": "cli.sh"}}`, "cli.sh": "#!/bin/sh\necho bun \"$@\""},
		"tsx":   {"package.json": `{"name": "tsx", "version": "15.99.0", "bin": {"tsx": "cli.js"}}`, "cli.js": "#!/usr/bin/env node\nconsole.log('tsx', process.argv[2]);"},
	}
)

// New starts an index that ends with the test.
func New(t testing.TB) *Index {
	i := &Index{wheels: maps.Clone(wheels)}
	mux := http.NewServeMux()
	mux.HandleFunc("/simple/{name}/", func(w http.ResponseWriter, r *http.Request) {
		if i.wheels[r.PathValue("name")] == nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, `<!DOCTYPE html><a href="/wheels/%s-99.0-py3-none-any.whl">wheel</a>`, r.PathValue("name"))
	})
	mux.HandleFunc("/wheels/{file}", func(w http.ResponseWriter, r *http.Request) {
		i.Downloads.Add(1)
		name, _, _ := strings.Cut(r.PathValue("file"), "-")
		_, _ = w.Write(wheel(name, i.wheels[name]))
	})
	mux.HandleFunc("/npm/{name}", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		var version map[string]any
		if json.Unmarshal([]byte(tarballs[name]["package.json"]), &version) != nil {
			http.NotFound(w, r)
			return
		}
		version["dist"] = map[string]string{"tarball": i.URL + "/npm/" + name + "/-/" + name + ".tgz"}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{
			"name": name, "dist-tags": map[string]string{"latest": "15.99.0"}, "versions": map[string]any{"15.99.0": version},
		})
	})
	mux.HandleFunc("/npm/{name}/-/{file}", func(w http.ResponseWriter, r *http.Request) {
		i.Downloads.Add(1)
		writeTarball(w, tarballs[r.PathValue("name")])
	})
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); i.Password.Load() != nil && given != i.Password.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(i.Close)
	return i
}

// Config returns the configuration key that points both installers here, with more of its entries.
func (i *Index) Config(more string) string {
	return fmt.Sprintf("dependencies: {pip_index: %s/simple/, npm_registry: %[1]s/npm/, %s}\n", i.URL, more)
}

// AddWheel serves one more Python package. Call it before any request.
func (i *Index) AddWheel(name string, files map[string]string) { i.wheels[name] = files }

func wheel(name string, files map[string]string) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	record := ""
	add := func(name, content string) {
		file, _ := archive.Create(name)
		_, _ = io.WriteString(file, content)
		record += name + ",,\n"
	}
	for file, content := range files {
		add(file, content)
	}
	info := name + "-99.0.dist-info/"
	add(info+"METADATA", "Metadata-Version: 2.1\nName: "+name+"\nVersion: 99.0\n")
	add(info+"WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
	add(info+"RECORD", record+info+"RECORD,,\n")
	archive.Close()
	return data.Bytes()
}

func writeTarball(w io.Writer, files map[string]string) {
	zipped := gzip.NewWriter(w)
	defer zipped.Close()
	archive := tar.NewWriter(zipped)
	defer archive.Close()
	for name, content := range files {
		_ = archive.WriteHeader(&tar.Header{Name: path.Join("package", name), Mode: 0o755, Size: int64(len(content))})
		_, _ = io.WriteString(archive, content)
	}
}
