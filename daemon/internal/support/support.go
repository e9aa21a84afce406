// Package support provides the few files of skilld's own that some scripts need in
// their sandbox: start-up code for their interpreter, and the certificate
// authorities that they are to trust.
//
// [Folder] writes them once to a host folder that is named by a hash of its
// content. Runs mount it read-only at [Dir], and it never changes beneath one.
package support

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
)

// Container paths.
const (
	Dir         = "/.skilld-support"
	NodePreload = Dir + "/proxy.cjs"
	TSConfig    = Dir + "/tsconfig.json"
	Authorities = Dir + "/ca.pem"
)

var (
	//go:embed proxy.cjs
	nodePreload string
	//go:embed sitecustomize.py
	siteCustomize string
)

// Folder returns the host folder to mount at [Dir]. It is kept in parent under a
// hash of its content, so it never changes beneath a run.
func Folder(parent string, authorities []byte) (string, error) {
	dir := filepath.Join(parent, fmt.Sprintf("v1-%.12x", sha256.Sum256(append([]byte(nodePreload+siteCustomize), authorities...))))
	if found, err := filepath.EvalSymlinks(dir); err == nil {
		return found, nil
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(parent, "draft")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	for name, content := range map[string]string{
		NodePreload: nodePreload, TSConfig: "{}\n", Authorities: string(authorities), "sitecustomize.py": siteCustomize,
	} {
		if err := write(filepath.Join(draft, filepath.Base(name)), content); err != nil {
			return "", err
		}
	}
	if err := os.Chmod(draft, 0o755); err != nil {
		return "", err
	}
	// Another run may have been quicker.
	if err := os.Rename(draft, dir); err != nil && !os.IsExist(err) {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func write(name, content string) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteString(content); err != nil {
		return err
	}
	if err := file.Chmod(0o644); err != nil {
		return err
	}
	return file.Sync()
}
