package daemon

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/images"
	"skilld/internal/refusal"
	"skilld/mounts"
	"skilld/policy"
	"skilld/skills"
)

// generation is one reading of the configuration, with what follows from it.
// A request keeps the generation that it started with.
type generation struct {
	cfg       *config.Config // not embedded: Session would export all of it
	sources   []skills.Source
	catalog   *skills.Catalog
	protected []mounts.Protected
	hostImage func() (*images.Image, error)
	rules     sync.Map // compiled lists, by their text
	views     sync.Map // by profile
}

// scope is a profile and a key of `skills`: what can have settings of its own.
type scope struct{ profile, skill string }

func (s *Service) newGeneration(cfg *config.Config) (_ *generation, err error) {
	g := &generation{cfg: cfg}
	if g.sources, err = s.options.sources(cfg); err != nil {
		return nil, err
	}
	g.protected = g.protections(s.state, s.socket.Path)
	g.hostImage = sync.OnceValues(func() (*images.Image, error) { return images.Host(g.outOfImage()) })
	if err := g.checkRules(); err != nil {
		return nil, err
	}
	if err := g.checkSecretNames(); err != nil {
		return nil, err
	}
	if g.catalog, err = s.newCatalog(g); err != nil {
		return nil, err
	}
	if s.options.LongLived {
		if err := s.checkPlans(g); err != nil {
			return nil, errors.Join(err, g.catalog.Close())
		}
	}
	return g, nil
}

// adopt puts a generation in force, and returns the one before.
func (s *Service) adopt(g *generation) *generation {
	s.log.SetLevel(hclog.LevelFromString(g.cfg.LogLevel))
	s.queue.SetCapacity(s.capacity(g.cfg.Capacity))
	defer s.pool.Drop(func(key poolKey) bool { return key.generation != g })
	return s.current.Swap(g)
}

// Reload reads the configuration again, and logs the outcome. If the file is
// bad, the old one stays in force.
func (s *Service) Reload() {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	record := audit.Record{Event: audit.Reload, Status: "ok"}
	g, err := s.reread()
	if err != nil {
		_, record.ErrorCode = refusal.Of(err)
		record.Status, record.Error = "failed", err.Error()
		s.log.Error("reload failed; the old configuration stays in force", "error", err)
	} else {
		record.PolicyHash = g.cfg.Resolve(config.DefaultProfile, "", "").Hash()
		// Requests under way can still use the old catalog.
		if err := errors.Join(s.adopt(g).catalog.Close(), s.audit.SetOptions(s.auditOptions(g.cfg))); err != nil {
			s.log.Warn("after the reload", "error", err)
		}
		s.log.Info("reloaded the configuration")
		s.logProblems(g)
	}
	s.record(record)
}

func (s *Service) reread() (*generation, error) {
	cfg, err := s.options.load()
	if err != nil {
		return nil, err
	}
	old := s.current.Load()
	for key, changed := range map[string]bool{
		"listen":        !reflect.DeepEqual(cfg.Listen, old.cfg.Listen),
		"capacity.pool": cfg.Capacity.Pool != old.cfg.Capacity.Pool,
		"state":         cfg.State != old.cfg.State, "socket": cfg.Socket != old.cfg.Socket, "socket_mode": cfg.SocketMode != old.cfg.SocketMode,
		"socket_group": cfg.SocketGroup != old.cfg.SocketGroup, "backend": cfg.Backend != old.cfg.Backend, "runtime": cfg.Runtime != old.cfg.Runtime,
	} {
		if changed {
			return nil, refusal.Invalid.Errorf("invalid_config", "a change of %s needs a restart", key)
		}
	}
	return s.newGeneration(cfg)
}

// scopes returns every combination that the file gives settings to.
func (g *generation) scopes() (scopes []scope) {
	profiles := g.cfg.Profiles()
	if !slices.Contains(profiles, config.DefaultProfile) {
		profiles = append([]string{config.DefaultProfile}, profiles...)
	}
	for _, profile := range profiles {
		scopes = append(scopes, scope{profile: profile})
		for _, key := range g.cfg.SkillKeys() {
			if key.Profile == "" || key.Profile == profile {
				scopes = append(scopes, scope{profile, key.Key})
			}
		}
	}
	return scopes
}

func (g *generation) settingsOf(sc scope) config.Settings {
	return g.cfg.Resolve(sc.profile, sc.skill, sc.skill)
}

// checkRules refuses a pattern that can match nothing in any run.
func (g *generation) checkRules() error {
	everything := mounts.Layout{SkillsPath: g.cfg.SkillsPath}
	var all []policy.Rule
	seen := map[string]bool{}
	for _, sc := range g.scopes() {
		settings := g.settingsOf(sc)
		everything.Mounts = append(everything.Mounts, operatorMounts(settings)...)
		for _, rule := range settings.Permissions {
			if key := fmt.Sprintf("%#v", rule); !seen[key] {
				seen[key] = true
				all = append(all, rule)
			}
		}
	}
	rules, err := policy.Compile(all)
	if err != nil {
		return err
	}
	governed := slices.Compact(slices.Sorted(slices.Values(everything.Governed())))
	var problems []string
	for _, m := range rules.Outside(governed) {
		problems = append(problems, fmt.Sprintf("%s:%d: the pattern %q can match nothing: rules apply to container paths under %s",
			m.Rule.File, m.Rule.Line, m.Pattern, strings.Join(governed, ", ")))
	}
	if len(problems) > 0 {
		return refusal.Invalid.Errorf("invalid_config", "%s", strings.Join(problems, "\n"))
	}
	return nil
}

// compile returns the rules of a run. They name the file without its folder,
// since callers see them.
func (g *generation) compile(list []policy.Rule) (*policy.Rules, error) {
	key := fmt.Sprintf("%#v", list)
	if rules, ok := g.rules.Load(key); ok {
		return rules.(*policy.Rules), nil
	}
	list = slices.Clone(list)
	for i := range list {
		list[i].File = filepath.Base(list[i].File)
	}
	rules, err := policy.Compile(list)
	if err == nil {
		g.rules.Store(key, rules)
	}
	return rules, err
}
