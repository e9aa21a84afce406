package daemon

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"skilld/daemon/internal/support"
	"skilld/internal/refusal"
	"skilld/sandbox"
	"skilld/skills"
)

// Interpreters load start-up files from HOME and the working folder, where an
// earlier run or an upload may have put anything. This file tells them not to.

// bunOptions stand in for ./bunfig.toml and ./.env, and keep bun from fetching
// what a script imports.
const bunOptions = "--config=/dev/null --env-file=/dev/null --no-install"

// startSafely sets the variables for a skill's script. A guarded run gets them for
// all interpreters, as the script may start any; others only for their own.
func (s *Service) startSafely(p *prepared, skill *skills.Skill, commands [][]string, guarded bool) error {
	uses := func(programs ...string) bool {
		return guarded || slices.ContainsFunc(commands, func(command []string) bool {
			// The interpreter may come after env and its variables.
			return slices.ContainsFunc(command, func(word string) bool { return slices.Contains(programs, path.Base(word)) })
		})
	}
	p.env["PYTHONNOUSERSITE"] = "1"
	if uses("bun") {
		p.env.Prepend("BUN_OPTIONS", " ", bunOptions)
	}
	if uses("Rscript") {
		p.env["R_PROFILE_USER"], p.env["R_ENVIRON_USER"] = os.DevNull, os.DevNull
	}
	if !guarded && uses("zsh") {
		p.env["ZDOTDIR"] = skill.ContainerDir
	}
	if guarded {
		p.env["PYTHONSAFEPATH"] = "1"
		p.pythonStartUp = true
	}
	if !uses("tsx") {
		return nil
	}
	// Its tsconfig.json can redirect imports, and its cache is in /tmp.
	p.env["TSX_DISABLE_CACHE"], p.env["TSX_TSCONFIG_PATH"] = "1", support.TSConfig
	if _, err := os.Lstat(filepath.Join(skill.Dir, "tsconfig.json")); err == nil {
		p.env["TSX_TSCONFIG_PATH"] = skill.ContainerDir + "/tsconfig.json"
	}
	return s.addSupport(p, nil)
}

// addSupport mounts skilld's own files. Only the first call counts.
func (s *Service) addSupport(p *prepared, authorities []byte) error {
	if slices.ContainsFunc(p.extras, func(m sandbox.Mount) bool { return m.Target == support.Dir }) {
		return nil
	}
	dir, err := support.Folder(filepath.Join(s.state.Dir, "support"), authorities)
	if err != nil {
		return refusal.HostError{Err: err}
	}
	p.extras = append(p.extras, sandbox.Mount{Source: dir, Target: support.Dir})
	return nil
}
