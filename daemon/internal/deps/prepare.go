package deps

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/resolve"
	"skilld/internal/refusal"
	"skilld/skills"
)

// Options say what [Resolver.Prepare] does. The zero value installs all that is missing.
type Options struct {
	// Skill names the only one to prepare.
	Skill string
	// Upgrade replaces each set that the index has newer versions for.
	Upgrade bool
	// LockFile names a file whose versions are installed. Sets that it lacks are added.
	LockFile string
	// Log gets the installers' output.
	Log io.Writer
	// Progress is called before a set is built, with no Status, and again afterwards.
	// The set is that of the nth skill, of so many that have packages.
	Progress func(n, of int, o Outcome)
}

// Outcome is what became of one set of a skill's packages.
type Outcome struct {
	// Skill is source/folder, or "commands".
	Skill     string   `json:"skill"`
	Installer string   `json:"installer,omitempty"`
	From      []string `json:"from,omitempty"`
	Image     string   `json:"image,omitempty"`
	ID        string   `json:"id,omitempty"`
	// Status is installed, cached or failed.
	Status string `json:"status"`
	// Versions has each package's, if they are recorded.
	Versions map[string]string `json:"versions,omitempty"`
	// Changes tell how they differ from those of the set that this one replaced.
	Changes []string `json:"changes,omitempty"`
	// Missing names the packages that the index does not offer.
	Missing []string `json:"missing,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// preparation is one call of Prepare.
type preparation struct {
	*Resolver
	Options
	caller  *resolve.Caller
	lock    *lockFile          // may be nil
	results map[string]*result // by key, so that skills which share a set share one attempt
	uses    []use
}

// result is what a preparation did about one key.
type result struct {
	key, id  string
	skill    string // the first that asked
	built    bool
	versions *versions
	changes  []string
	err      error
	// A conda set stays open, for the sets that are built on it. If it replaces an old
	// one, runs get it only once those are there.
	set, old *provision.PackageSet
	replaces bool
}

// use is a skill's use of a result.
type use struct {
	Outcome
	result, on *result // nil if the skill has none
	lockKey    string
}

// job is a skill that has packages.
type job struct {
	skill     *skills.Skill
	manifests []*manifest.Manifest
	err       error
}

// Prepare installs what a skill needs, or what all enabled skills and commands do.
// If only the lock file cannot be written, the error comes with the outcomes.
func (r *Resolver) Prepare(ctx context.Context, c *resolve.Caller, options Options) (_ []Outcome, err error) {
	if !c.Operator {
		return nil, refusal.Forbidden.Errorf("admin_required", "only the operator prepares packages")
	}
	p := &preparation{Resolver: r, Options: options, caller: c, results: map[string]*result{}}
	defer p.close()
	if p.Log = cmp.Or(p.Log, io.Discard); p.Progress == nil {
		p.Progress = func(int, int, Outcome) {}
	}
	if p.LockFile != "" {
		if p.lock, err = readLockFile(p.LockFile); err != nil {
			return nil, err
		}
	}
	v, release := c.Skills()
	defer release()
	all := append(slices.DeleteFunc(slices.Clone(v.Skills), func(skill *skills.Skill) bool { return !skill.Enabled }), nil)
	chosen := all
	if p.Skill != "" {
		skill, err := c.Find(v, p.Skill)
		if err != nil {
			return nil, err
		}
		chosen = []*skills.Skill{skill}
	}
	p.run(ctx, p.jobs(chosen))
	if p.Skill != "" {
		p.Upgrade = false
		p.run(ctx, p.affected(all, chosen[0]))
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return p.finish(options.Upgrade), p.lock.save()
}

func (p *preparation) jobs(chosen []*skills.Skill) (jobs []job) {
	for _, skill := range chosen {
		if manifests, err := Manifests(skill, p.caller.Settings(skill)); err != nil || len(manifests) > 0 {
			jobs = append(jobs, job{skill: skill, manifests: manifests, err: err})
		}
	}
	return jobs
}

// affected returns the other skills that have sets on a conda set which is being replaced.
func (p *preparation) affected(all []*skills.Skill, chosen *skills.Skill) []job {
	if !slices.ContainsFunc(p.uses, func(u use) bool { return u.result != nil && u.result.replaces }) {
		return nil
	}
	conda, image := p.jobs([]*skills.Skill{chosen})[0].manifests[0].Hash(), p.caller.Settings(chosen).Image
	return slices.DeleteFunc(p.jobs(all), func(j job) bool {
		return j.skill == chosen || len(j.manifests) < 2 || j.manifests[0].Hash() != conda || p.caller.Settings(j.skill).Image != image
	})
}

func (p *preparation) run(ctx context.Context, jobs []job) {
	for n, j := range jobs {
		progress := func(o Outcome) { p.Progress(n+1, len(jobs), o) }
		fail := func(err error) {
			p.uses = append(p.uses, use{Outcome: Outcome{Skill: resolve.NameOf(j.skill), Status: "failed", Error: err.Error()}})
			progress(p.uses[len(p.uses)-1].Outcome)
		}
		if ctx.Err() != nil {
			return
		}
		if j.err != nil {
			fail(j.err)
		}
		if len(j.manifests) == 0 {
			continue
		}
		err := p.Runner.Provisioner.Backends.Try(func(b *provision.Backend) error {
			base, err := b.Open(ctx, p.caller, p.caller.Settings(j.skill).Image)
			if err != nil {
				return err
			}
			defer base.Image.Close()
			return p.prepareSkill(ctx, installation{caller: p.caller, base: base, skill: j.skill}, j.manifests, progress)
		})
		if err != nil {
			fail(err)
		}
	}
}

// prepareSkill fails only if the backend does not work, so that another can be tried.
func (p *preparation) prepareSkill(ctx context.Context, in installation, manifests []*manifest.Manifest, progress func(Outcome)) error {
	conda := &result{}
	for _, m := range manifests {
		// After a failed upgrade, runs still have the old set.
		if in = in.of(m, cmp.Or(conda.set, conda.old)); in.needless() || ctx.Err() != nil {
			continue
		}
		u := use{lockKey: in.portableKey(), result: p.results[in.key()], Outcome: Outcome{
			Skill: resolve.NameOf(in.skill), Installer: m.Installer, From: m.From, Notes: m.Notes, Image: in.base.Image.Name,
		}}
		if u.result == nil {
			if u.result = p.prepareSet(ctx, in, func() { progress(u.Outcome) }); refusal.Code(u.result.err) == refusal.BackendUnavailable {
				return u.result.err
			}
			p.results[u.result.key] = u.result
		}
		if m.Installer == manifest.Conda {
			conda = u.result
		} else if in.on != nil && conda.set != nil {
			u.on = conda
		}
		if u.result.err != nil && conda.replaces && conda.old != nil {
			if was, _ := in.of(m, conda.old).find(); was != nil && in.on != nil {
				_ = was.Close()
				conda.err = fmt.Errorf("the conda packages of %s stay as they were, since the %s packages of %s cannot be installed on the new ones",
					conda.skill, m.Installer, u.Skill)
			}
		}
		if p.uses = append(p.uses, u); u.result.skill == u.Skill && (u.result.built || u.result.err != nil) {
			progress(u.outcome())
		}
	}
	return nil
}

// prepareSet calls starting before it builds.
func (p *preparation) prepareSet(ctx context.Context, in installation, starting func()) *result {
	res := &result{key: in.key(), skill: resolve.NameOf(in.skill)}
	current, err := currentID(p.caller, res.key)
	had, badRecord := recorded(p.caller, current)
	old, badSet := in.find()
	defer func() {
		if in.manifest.Installer != manifest.Conda {
			res.close()
		}
	}()
	res.id, res.old, in.id, in.upgrade = current, old, current, p.Upgrade
	switch wanted := p.lock.versionsOf(in.portableKey()); {
	case err != nil || badSet != nil && !p.Upgrade:
		res.err = cmp.Or(err, badSet)
		return res
	case p.Upgrade && (old != nil || had != nil || cmp.Or(badRecord, badSet) != nil):
		if in.id = res.key + "-" + strings.ToLower(rand.Text()[:12]); old != nil {
			in.previous = had
		}
	case !p.Upgrade && wanted != nil && !wanted.same(had):
		in.id, in.pinned = res.key+"-"+wanted.digest()[:12], wanted
	}
	if old != nil && in.id == current {
		res.set, res.old, res.versions = old, nil, had
		return res
	}
	starting()
	if res.set, _, res.err = p.install(ctx, in, p.Log); errors.Is(res.err, errUnchanged) {
		res.set, res.old, res.versions, res.err = old, nil, had, nil
		return res
	} else if res.err != nil {
		return res
	}
	res.id, res.built = in.id, true
	if res.versions, _ = recorded(p.caller, in.id); had != nil && res.versions != nil {
		res.changes = res.versions.changes(had)
	}
	if res.replaces = in.id != current && in.manifest.Installer == manifest.Conda && old != nil; !res.replaces && in.id != current {
		res.err = makeCurrent(p.caller, res.key, in.id)
	}
	return res
}

func (u use) outcome() Outcome {
	o, res := u.Outcome, u.result
	if res == nil {
		return o
	}
	if o.ID, o.Status = res.id, "cached"; res.err != nil {
		lack, _ := errors.AsType[lackError](res.err)
		o.Status, o.Error, o.Missing = "failed", res.err.Error(), lack.packages
		if res.skill != o.Skill {
			o.Error = fmt.Sprintf("the %s packages of %s are those of %s, which failed", o.Installer, o.Skill, res.skill)
		}
		return o
	}
	if res.built && res.skill == o.Skill {
		o.Status, o.Changes = "installed", res.changes
	}
	if res.versions != nil {
		o.Versions = map[string]string{}
		for _, p := range res.versions.Packages {
			o.Versions[p.Name] = p.Version
		}
	}
	return o
}

// finish hands the new conda sets to runs, and fills in the lock file.
func (p *preparation) finish(upgrade bool) []Outcome {
	for _, res := range p.results {
		if res.replaces && res.err == nil {
			res.err = makeCurrent(p.caller, res.key, res.id)
		}
	}
	outcomes := []Outcome{}
	for _, u := range p.uses {
		o := u.outcome()
		switch {
		case p.lock == nil || o.Error != "" || u.on != nil && u.on.err != nil:
		case u.result.versions == nil:
			o.Notes = append(slices.Clip(o.Notes), fmt.Sprintf(
				"the versions of the %s packages of %s are not recorded, so the lock file lacks them; add --upgrade", o.Installer, o.Skill))
		case upgrade:
			p.lock.add(u.lockKey, o.Skill, u.result.versions)
		default:
			p.lock.add(u.lockKey, o.Skill, cmp.Or(p.lock.versionsOf(u.lockKey), u.result.versions))
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

func (res *result) close() {
	for _, set := range []*provision.PackageSet{res.set, res.old} {
		if set != nil {
			_ = set.Close()
		}
	}
	res.set, res.old = nil, nil
}

func (p *preparation) close() {
	for _, res := range p.results {
		res.close()
	}
}
