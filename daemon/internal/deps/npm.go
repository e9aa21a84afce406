package deps

import (
	"bytes"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/internal/regular"
	"skilld/mounts"
)

const (
	npmLock = "package-lock.json"
	// anyRegistry stands for the registry's URL in a recorded lock file, so that any mirror can serve it.
	anyRegistry = `"registry:/`
)

// installNPM is one step, in which packages' scripts run. So npm has a cache of its own,
// and the shared one holds only tarballs that skilld has checked against their names.
func installNPM(ctx context.Context, b *build) (*versions, error) {
	cache, err := b.openDownloads(ctx, "npm")
	if err != nil {
		return nil, err
	}
	defer cache.Release()
	registry := `"` + strings.TrimRight(b.publicIndex(), "/") + "/"
	if b.pinned != nil {
		err = b.write(npmLock, bytes.ReplaceAll(b.pinned.Lock, []byte(anyRegistry), []byte(registry)))
	}
	if err = errors.Join(err, offerTarballs(cache, b.scratch)); err != nil {
		return nil, err
	}
	err = b.run(ctx, step{env: b.npmEnv(), mounts: []mounts.Mount{cache.mount(false)}, command: []string{
		"npm", "install", "--omit=dev", "--no-audit", "--no-fund", "--no-update-notifier", "--no-progress", "--fetch-retry-mintimeout=1000", "--fetch-retry-maxtimeout=5000",
	}})
	if err != nil {
		return nil, err
	}
	content, err := b.read(npmLock)
	var lock struct {
		Packages map[string]struct{ Version, Integrity string }
	}
	if err != nil || json.Unmarshal(content, &lock) != nil {
		return nil, &stepError{cause: "npm left no " + npmLock + " that can be read"}
	}
	got := &versions{Installer: manifest.NPM, Lock: bytes.ReplaceAll(content, []byte(registry), []byte(anyRegistry))}
	for _, place := range slices.Sorted(maps.Keys(lock.Packages)) {
		if name, ok := strings.CutPrefix(place, "node_modules/"); ok {
			got.Packages = append(got.Packages, version{Name: strings.ReplaceAll(name, "/node_modules/", ">"), Version: lock.Packages[place].Version})
			// A tarball that is not kept is downloaded again.
			_ = b.inScratch(func(root *os.Root) error { return keepTarball(cache, root, lock.Packages[place].Integrity) })
		}
	}
	return got, nil
}

func (b *build) npmEnv() grants.Env {
	// From 12 on, npm skips install scripts and refuses git and URLs unless it is told
	// otherwise. Here the sandbox bounds them. As options, these would fail an older npm.
	env := grants.Env{
		"npm_config_registry": b.index.String(), "npm_config_cache": "/tmp/npm", "npm_config_package_lock": "true",
		"npm_config_dangerously_allow_all_scripts": "true", "npm_config_allow_git": "all", "npm_config_allow_remote": "all",
	}
	// npm sends the URL's password for metadata only, not for the packages' files.
	if user := b.index.User; user != nil {
		env["npm_config_//"+b.index.Host+"/:_auth"] = basicAuth(user)
	}
	// To compile an addon, node-gyp would fetch headers that lie beside Node.
	const nodeDir = "npm_package_config_node_gyp_nodedir"
	if b.on != nil {
		env[nodeDir], env["CPATH"] = provision.CondaPrefix, provision.CondaPrefix+"/include"
	} else if node := b.imageProgram("node"); node != "" {
		prefix := path.Join(node, "../..")
		if _, err := provision.ImageFiles(b.base.Image).Stat(prefix + "/include/node/uv.h"); err == nil {
			env[nodeDir] = prefix
		}
	}
	return env
}

// cachedTarball is where npm's cache has the content with this SHA-512, from the scratch folder.
func cachedTarball(hash string) string {
	return filepath.Join("tmp/npm/_cacache/content-v2/sha512", hash[:2], hash[2:4], hash[4:])
}

// offerTarballs links the shared tarballs into a build's own cache.
func offerTarballs(cache *downloads, scratch string) error {
	entries, err := os.ReadDir(cache.mount(false).Host)
	for _, entry := range entries {
		link := filepath.Join(scratch, cachedTarball(entry.Name()))
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(path.Join(downloadsPath, entry.Name()), link)); err != nil {
			return err
		}
	}
	return err
}

// keepTarball copies a tarball to the shared cache, if it has the hash that names it.
func keepTarball(cache *downloads, scratch *os.Root, integrity string) error {
	want, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(integrity, "sha512-"))
	if err != nil || len(want) != sha512.Size {
		return err
	}
	hash := hex.EncodeToString(want)
	tarball, _, err := regular.Open(scratch.OpenFile, cachedTarball(hash))
	if err != nil {
		return err
	}
	defer tarball.Close()
	draft, err := os.CreateTemp(cache.dir, "draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	h := sha512.New()
	if _, err := io.Copy(io.MultiWriter(h, draft), io.LimitReader(tarball, 1<<30)); err != nil || !bytes.Equal(h.Sum(nil), want) {
		return err
	}
	// It needs no sync: npm checks the hash too, and fetches what fails that.
	return os.Rename(draft.Name(), filepath.Join(cache.mount(false).Host, hash))
}
