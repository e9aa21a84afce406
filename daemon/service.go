// Package daemon is the service behind every door of skilld. It takes a caller
// to a profile, a skill and script, a mount plan, a sandbox, a result and an
// audit record.
package daemon

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/pool"
	"skilld/daemon/internal/queue"
	"skilld/daemon/internal/workspace"
	"skilld/images"
	"skilld/internal/refusal"
	"skilld/skills"
)

// Service runs scripts under one configuration. It is safe for concurrent use.
type Service struct {
	options      Options
	log          hclog.Logger
	state        string
	socket       Socket
	current      atomic.Pointer[generation]
	reloading    sync.Mutex
	workspaces   *workspace.Store
	images       *images.Store
	audit        *audit.Log
	backends     *backends
	queue        queue.Queue
	pool         *pool.Pool[poolKey, *parked]
	metrics      *metrics // nil unless long-lived
	background   sync.WaitGroup
	failedBuilds sync.Map // by the set's ID and skill
}

// Socket says where and for whom a daemon listens.
type Socket struct {
	Path  string
	Mode  fs.FileMode
	Group string
}

// TCP says where and how a daemon listens for other machines.
type TCP = config.Listen

// New reads the configuration and opens the state folder.
func New(options Options) (_ *Service, err error) {
	s := &Service{options: options, log: options.Logger}
	if s.log == nil {
		s.log = hclog.NewNullLogger()
	}
	cfg, err := options.load()
	if err != nil {
		return nil, err
	}
	if s.state, err = stateFolder(cfg.State); err != nil {
		return nil, err
	}
	s.socket = Socket{cmp.Or(cfg.Socket, filepath.Join(s.state, "skilld.sock")), cfg.SocketMode, cfg.SocketGroup}
	if s.workspaces, err = workspace.NewStore(s.state); err != nil {
		return nil, err
	}
	s.images = images.NewStore(filepath.Join(s.state, "images"))
	if s.backends, err = newBackends(cfg, s.state, s.log); err != nil {
		return nil, err
	}
	if s.audit, err = audit.Open(s.state, s.auditOptions(cfg)); err != nil {
		return nil, err
	}
	g, err := s.newGeneration(cfg)
	if err != nil {
		s.audit.Close()
		return nil, err
	}
	s.pool = s.newPool(cfg.Capacity.Pool)
	if options.LongLived {
		s.metrics = s.newMetrics()
	}
	s.adopt(g)
	s.background.Go(s.tidy)
	return s, nil
}

func stateFolder(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "skilld"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", refusal.Invalid.Errorf("state_unusable", "no state folder (%w); give one with --state", err)
	}
	return filepath.Abs(filepath.Join(home, ".local", "state", "skilld"))
}

// Socket returns where a daemon with this configuration listens.
func (s *Service) Socket() Socket { return s.socket }

// TCP returns the settings of the TCP listener, whose address is empty when
// there is to be none.
func (s *Service) TCP() TCP { return s.current.Load().cfg.Listen }

// Images returns the store of OCI images.
func (s *Service) Images() *images.Store { return s.images }

// Sources returns the skills' sources.
func (s *Service) Sources() []skills.Source { return slices.Clone(s.current.Load().sources) }

// ScanExceptions returns the content hashes whose findings the operator accepts.
func (s *Service) ScanExceptions() []string {
	return slices.Clone(s.current.Load().cfg.Manage.ScanExceptions)
}

// Close releases the service once no request is under way.
func (s *Service) Close() error {
	s.pool.Close()
	s.background.Wait()
	err := errors.Join(s.backends.close(), s.current.Load().catalog.Close())
	if s.options.LongLived {
		err = errors.Join(err, s.audit.Sync())
	}
	s.audit.Close()
	return err
}
