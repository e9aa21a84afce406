package deps

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/internal/lease"
	"skilld/internal/regular"
	"skilld/internal/text"
	"skilld/mounts"
)

const (
	condaFolder   = "conda" // in a build's scratch folder
	condaExplicit = "explicit.txt"
	// condaFile is in a conda set, and holds a condaSet.
	condaFile = ".skilld-conda.json"
)

// condaSet is what a run needs to know of a conda set.
type condaSet struct {
	Version int               `json:"version"`
	Digest  string            `json:"digest"`
	Env     map[string]string `json:"env"`
}

func readCondaSet(set *provision.PackageSet) error {
	var stored condaSet
	data, err := regular.Read(os.OpenFile, filepath.Join(set.Dir, condaFile), maxRecord)
	if err = cmp.Or(err, json.Unmarshal(data, &stored)); err != nil || stored.Version != 1 {
		return fmt.Errorf("the conda packages %s cannot be read (%w); `skilld images prepare --upgrade` replaces them", set.ID, cmp.Or(err, errLaterFormat))
	}
	set.Digest, set.Env = stored.Digest, stored.Env
	return nil
}

// installConda downloads in one step, and links in another. Only the second runs
// the packages' scripts. It has no network, and copies from a read-only cache.
func installConda(ctx context.Context, b *build) (*versions, error) {
	cache, err := b.openDownloads(ctx, "micromamba")
	if err != nil {
		return nil, err
	}
	defer cache.Release()
	got, err := fetchConda(ctx, b, cache)
	if err != nil || got.same(b.previous) {
		return got, err
	}
	env, err := linkConda(ctx, b, cache, got)
	if err != nil {
		return nil, err
	}
	data, _ := json.Marshal(condaSet{Version: 1, Digest: got.digest(), Env: env}) // text always can be
	return got, b.write(path.Join("..", condaFolder, condaFile), data)
}

// condaReport is what micromamba prints with --json.
type condaReport struct {
	Actions struct {
		Link []struct{ Name, Version, Subdir, Fn, SHA256, MD5 string }
	}
	// Earlier releases have no log there, and print it to stderr.
	Log []struct{ Message string } `json:"log_history"`
}

func fetchConda(ctx context.Context, b *build, cache *downloads) (*versions, error) {
	// Micromamba's own locks give up after a while, and not all of its writes take one.
	turn, err := lease.Wait(ctx, filepath.Join(cache.dir, "turn"), lease.Exclusive|lease.Create)
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	program, tool := hostTool("micromamba")
	file, repodataTTL := manifest.CondaSpecs, "3600"
	if b.pinned != nil {
		file = condaExplicit
		if err := b.write(file, explicitList(b.index.String(), b.pinned)); err != nil {
			return nil, err
		}
	} else if b.upgrade {
		repodataTTL = "0"
	}
	var output bytes.Buffer
	err = b.run(ctx, step{
		command: []string{
			program, "create", "--no-rc", "--yes", "--json", "--download-only", "--prefix=/tmp/unused", "--repodata-ttl=" + repodataTTL, "--file=" + file,
		},
		env:    grants.Env{"MAMBA_ROOT_PREFIX": "/tmp/mamba", "CONDA_PKGS_DIRS": downloadsPath, "CONDA_CHANNELS": b.index.String()},
		mounts: append(tool, cache.mount(true)), stdout: &boundedWriter{Writer: &output, room: maxRecord},
	})
	var report condaReport
	badReport := json.Unmarshal(output.Bytes(), &report)
	if failed, ok := errors.AsType[*stepError](err); ok {
		return nil, b.explainConda(failed, report, tool)
	} else if err != nil || b.pinned != nil {
		return b.pinned, err
	} else if badReport != nil {
		return nil, &stepError{cause: "micromamba's report cannot be read: " + badReport.Error()}
	}
	got := &versions{Installer: manifest.Conda}
	for _, p := range report.Actions.Link {
		got.Packages = append(got.Packages, version{Name: p.Name, Version: p.Version, File: p.Subdir + "/" + p.Fn, Hash: cmp.Or(p.SHA256, p.MD5)})
	}
	if err := got.check(); err != nil {
		return nil, &stepError{cause: "in the channel, " + err.Error()}
	}
	return got, nil
}

func (b *build) explainConda(failed *stepError, report condaReport, tool []mounts.Mount) *stepError {
	switch {
	case failed.absent && tool == nil:
		return &stepError{cause: fmt.Sprintf(
			"micromamba is neither on skilld's PATH nor in the image %s; install it (https://mamba.readthedocs.io), or name it in MAMBA_EXE", b.base.Image.Name)}
	case failed.absent:
		return &stepError{cause: fmt.Sprintf("micromamba does not start in the image %s; conda's packages need an image with glibc", b.base.Image.Name)}
	}
	for _, entry := range report.Log {
		failed.output += "\n" + entry.Message
	}
	failed.output = printable(text.Tail([]byte(failed.output), outputTail))
	return failed
}

// explicitList names each package by its URL and hash, so micromamba solves nothing.
func explicitList(channel string, v *versions) []byte {
	list := []byte("@EXPLICIT\n")
	for _, p := range v.Packages {
		list = fmt.Appendf(list, "%s/%s#%s\n", strings.TrimRight(channel, "/"), p.File, p.Hash)
	}
	return list
}

// linkScript installs the packages, and lists the variables before and after their
// activation scripts. Those are written for bash.
const linkScript = `"$0" create --no-rc --yes --quiet --offline --always-copy --prefix="$1" --file="$2" || exit
exec "$(command -v bash || echo sh)" -c '
	script=$("$0" shell activate --shell=bash --prefix="$1") || exit
	env -0 >before; eval "$script"; env -0 >after' "$0" "$1"`

// linkConda returns the variables that the packages want in a run.
func linkConda(ctx context.Context, b *build, cache *downloads, got *versions) (map[string]string, error) {
	if err := b.write(condaExplicit, explicitList(b.publicIndex(), got)); err != nil {
		return nil, err
	}
	program, tool := hostTool("micromamba")
	prefix := mounts.Mount{Host: filepath.Join(b.scratch, condaFolder), Container: provision.CondaPrefix, Writable: true}
	err := b.run(ctx, step{
		command: []string{"sh", "-c", linkScript, program, provision.CondaPrefix, condaExplicit},
		env:     grants.Env{"MAMBA_ROOT_PREFIX": "/tmp/mamba", "CONDA_PKGS_DIRS": "/tmp/pkgs," + downloadsPath},
		mounts:  append(tool, cache.mount(false), prefix), offline: true,
	})
	if err != nil {
		return nil, err
	}
	before, err := b.read("before")
	after, afterErr := b.read("after")
	if cmp.Or(err, afterErr) != nil {
		return nil, &stepError{cause: "a package's activation script ended the shell"}
	}
	return activation(string(before), string(after))
}

// activation returns the variables that are new in a list. A package changes none
// that skilld or the image sets, nor does a run need what only serves to deactivate.
func activation(before, after string) (map[string]string, error) {
	if len(after) > 128<<10 {
		return nil, &stepError{cause: "the packages' activation scripts leave more than 128 KiB of variables"}
	}
	env := map[string]string{}
	for variable := range strings.SplitSeq(after, "\x00") {
		name, value, _ := strings.Cut(variable, "=")
		own := strings.Contains(name, "CONDA_") && name != "CONDA_PREFIX" || strings.HasPrefix(name, "MAMBA_") || name == "PS1" || name == "OLDPWD"
		if name != "" && !own && !strings.Contains("\x00"+before, "\x00"+name+"=") {
			env[name] = value
		}
	}
	return env, nil
}
