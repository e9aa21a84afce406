package bytecode

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/daemon/internal/workspace"
	"skilld/internal/regular"
	"skilld/policy"
	"skilld/sandbox"
	"skilld/skills"
)

var (
	//go:embed compile.py
	compiler string
	//go:embed sitecustomize.py
	hook string
)

// What lies past these limits is left for each run to compile.
const (
	maxWalked = 20_000 // items in a skill's folders
	maxModule = 2 << 20
	maxSource = 16 << 20
	// maxSourceAtOnce is what a single command compiles before it exits.
	maxSourceAtOnce = 1 << 20
	compileFor      = 2 * time.Minute
)

// lacksBytecode reports whether an image's standard library was stripped of it, as in Docker's Python images.
func lacksBytecode(files provision.Files, python string) bool {
	name := path.Base(python)
	library := path.Join(python, "../../lib", name)
	// Few programs import pdb, so the image's own build has not left its bytecode either.
	_, noSource := files.Stat(library + "/pdb.py")
	_, noBytecode := files.Stat(library + "/__pycache__/pdb." + strings.NewReplacer("python", "cpython-", ".", "").Replace(name) + ".pyc")
	return noSource == nil && errors.Is(noBytecode, fs.ErrNotExist)
}

// modules are the Python files of a skill and its plugin.
type modules struct {
	paths  []string // in the sandbox
	size   int
	digest string
}

func modulesOf(skill *skills.Skill) (m modules) {
	hash, walked := sha256.New(), 0
	for _, tree := range append([]skills.PluginFile{{Host: skill.Dir, Container: skill.ContainerDir, Dir: true}}, skill.PluginFiles...) {
		if !tree.Dir {
			continue
		}
		root, err := os.OpenRoot(tree.Host)
		if err != nil {
			continue
		}
		_ = fs.WalkDir(root.FS(), ".", func(name string, item fs.DirEntry, err error) error {
			switch walked++; {
			case walked > maxWalked || m.size > maxSource:
				return fs.SkipAll
			case err != nil || name == ".":
			case item.IsDir() && (item.Name()[0] == '.' || item.Name() == "node_modules" || item.Name() == "__pycache__"):
				return fs.SkipDir
			case path.Ext(name) == ".py":
				if source, err := regular.Read(root.OpenFile, filepath.FromSlash(name), maxModule); err == nil {
					m.paths, m.size = append(m.paths, path.Join(tree.Container, name)), m.size+len(source)
					fmt.Fprintf(hash, "%q %d %s", m.paths[len(m.paths)-1], len(source), source)
				}
			}
			return nil
		})
		root.Close()
	}
	m.digest = fmt.Sprintf("%x", hash.Sum(nil))
	return m
}

// update makes an entry, unless it is up to date or not worth making.
func (c *Cache) update(e *entry, asker *resolve.Spec, backend *provision.Backend) error {
	var m modules
	if e.ofSkill {
		// Python keeps no bytecode of the script that it is started with.
		if m = modulesOf(asker.Skill); len(m.paths) < 2 {
			return c.store.remove(e.dir())
		}
	}
	digest := nameOf(m.digest, compiler, hook)
	if c.store.renew(e, digest) || !c.state.LongLived && (!e.ofSkill || m.size > maxSourceAtOnce) {
		return nil
	}
	c.compiling.Lock()
	defer c.compiling.Unlock()
	err := c.store.put(e, digest, func(out io.Writer) error { return c.compile(e, m.paths, asker, backend, out) })
	return cmp.Or(err, c.store.sweep(maxStore))
}

var errOutdated = errors.New("the skills or the image have changed")

// compile runs the compiler. The run that asked may have ended, so it takes its own leases.
func (c *Cache) compile(e *entry, paths []string, asker *resolve.Spec, backend *provision.Backend, out io.Writer) error {
	caller := asker.Caller
	view, release := caller.Skills()
	defer release()
	base, err := backend.Open(c.lifetime, caller, asker.Settings.Image)
	if err != nil {
		return err
	}
	defer base.Image.Close()
	if view != asker.View || base.Image.Digest != e.image {
		return errOutdated
	}
	var packages provision.Packages
	if e.conda != "" {
		set, err := c.state.Images.Packages(e.conda)
		if err != nil {
			return err
		}
		defer set.Close()
		packages.Sets = []provision.PackageSet{{Packages: set, Installer: manifest.Conda}}
	}
	spec := &resolve.Spec{
		Internal: true, Caller: caller, Record: audit.Record{RunID: workspace.NewRunID()},
		// With -I it imports nothing of the skill's or the working folder's.
		Commands: [][]string{{e.python, "-I", "-c", compiler, strconv.Itoa(maxEntry / 2), strconv.Itoa(int(compileFor.Seconds()))}},
		Limits:   policy.Limits{Timeout: 2 * compileFor, Memory: run.ProbeMemory, CPUs: 1, PIDs: 16, Disk: 1 << 30, Output: 4 << 10},
	}
	spec.Layout.SkillsPath = asker.Layout.SkillsPath
	if e.ofSkill {
		if spec.Layout, err = caller.Snapshot.Layout(view, config.Settings{Permissions: withoutQuestions(asker.Settings.Permissions)}, nil, ""); err != nil {
			return err
		}
	}
	input := bytes.NewBufferString(strings.Join(append([]string{hook}, paths...), "\x00"))
	end, err := c.runner.RunInternal(c.lifetime, spec, base, packages, client.Streams{Stdin: input, Stdout: out})
	if err != nil {
		return err
	}
	// A Python that is too old fails, and a huge module may pass the limit. Neither would do better next time.
	if status := end.Report.Outcome.Status; status != sandbox.OK && status != sandbox.Failed && status != sandbox.OutOfMemory {
		return fmt.Errorf("the compiler ended with %s", status)
	}
	return nil
}

// withoutQuestions denies whatever rules do not allow outright.
func withoutQuestions(rules []policy.Rule) []policy.Rule {
	rules = slices.Clone(rules)
	for i := range rules {
		if rules[i].Mode != policy.Allow {
			rules[i].Mode = policy.Deny
		}
	}
	return rules
}
