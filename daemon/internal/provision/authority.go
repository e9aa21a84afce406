package provision

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"skilld/daemon/internal/castore"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/inject"
	"skilld/daemon/internal/state"
	"skilld/internal/lease"
	"skilld/sandbox"
)

// authoritiesFolder, in the state folder, has a leased folder for each sandbox with an authority.
const authoritiesFolder = "authorities"

// ownTrust is the part of a recipe that gives each sandbox an authority of its own.
type ownTrust struct {
	files  Files
	caFile []byte          // trusted beside it; nil for the image's authorities
	mounts []sandbox.Mount // with sources that are relative to the authority's folder
}

func newOwnTrust(network *grants.Network, files Files, env grants.Env) *ownTrust {
	return &ownTrust{files: files, caFile: network.Authorities, mounts: castore.Mounts(".", files, env)}
}

func (t *ownTrust) key() string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("%v %x", t.mounts, sha256.Sum256(t.caFile))
}

func (t *ownTrust) mountsOf(dir string) []sandbox.Mount {
	list := slices.Clone(t.mounts)
	for i, m := range list {
		list[i].Source = filepath.Join(dir, m.Source)
	}
	return list
}

// ownAuthority is made with its sandbox, so a warm one has it ready, and no two have the same.
type ownAuthority struct {
	*inject.Authority
	dir   string // on the host; it holds only certificates
	lease *lease.Lease
}

func (p *Provisioner) newAuthority(trust *ownTrust) (_ *ownAuthority, err error) {
	a, parent := &ownAuthority{}, filepath.Join(p.state.Dir, authoritiesFolder)
	if a.Authority, err = inject.NewAuthority(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	if parent, err = filepath.EvalSymlinks(parent); err != nil {
		return nil, err
	}
	if a.dir, err = os.MkdirTemp(parent, ""); err != nil {
		return nil, err
	}
	others := trust.caFile
	if others == nil {
		others = castore.ImageBundle(trust.files)
	}
	if a.lease, err = lease.Try(a.dir, lease.Shared); err == nil {
		err = castore.Write(a.dir, slices.Concat(a.PEM, others))
	}
	if err != nil {
		a.remove()
		return nil, err
	}
	return a, nil
}

func (a *ownAuthority) remove() {
	if a != nil {
		_ = os.RemoveAll(a.dir) // or else a sweep does
		a.lease.Release()
	}
}

// Authority returns the one that only this sandbox trusts, or nil if it has no injected secret.
func (s *Sandbox) Authority() *inject.Authority {
	if s.authority == nil {
		return nil
	}
	return s.authority.Authority
}

// SweepAuthorities removes the folders that a skilld which died left behind.
func SweepAuthorities(st *state.State) (err error) {
	parent := filepath.Join(st.Dir, authoritiesFolder)
	entries, _ := os.ReadDir(parent) // it is made on first use
	for _, entry := range entries {
		// A new one may be about to get its lease.
		if info, gone := entry.Info(); gone != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		if held, inUse := lease.Try(dir, lease.Exclusive); inUse == nil {
			err = errors.Join(err, os.RemoveAll(dir))
			held.Release()
		}
	}
	return err
}
