// Package daemon is the service behind every transport of skilld. It takes a caller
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

	"github.com/hashicorp/go-hclog"

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/config"
	"skilld/daemon/internal/event"
	"skilld/daemon/internal/pool"
	"skilld/daemon/internal/queue"
	"skilld/daemon/internal/state"
	"skilld/daemon/internal/workspace"
	"skilld/images"
	"skilld/internal/refusal"
	"skilld/skills"
)

// Service runs scripts under one configuration. It is safe for concurrent use.
type Service struct {
	options      Options
	socket       Socket
	state        *state.State
	reloading    sync.Mutex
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
	cfg, err := options.load()
	if err != nil {
		return nil, err
	}
	st := &state.State{LongLived: options.LongLived, Log: cmp.Or(options.Logger, hclog.NewNullLogger())}
	if st.Dir, err = stateFolder(cfg.State); err != nil {
		return nil, err
	}
	s := &Service{options: options, state: st}
	s.socket = Socket{Path: cmp.Or(cfg.Socket, filepath.Join(st.Dir, "skilld.sock")), Mode: cfg.SocketMode, Group: cfg.SocketGroup}
	if st.Workspaces, err = workspace.NewStore(st.Dir); err != nil {
		return nil, err
	}
	st.Images, st.Events.Log = images.NewStore(filepath.Join(st.Dir, "images")), st.Log
	if s.backends, err = newBackends(cfg, st.Dir, st.Log); err != nil {
		return nil, err
	}
	if st.Events.Audit, err = audit.Open(st.Dir, s.auditOptions(cfg)); err != nil {
		return nil, err
	}
	snapshot, err := s.newSnapshot(cfg)
	if err != nil {
		st.Events.Audit.Close()
		return nil, err
	}
	s.pool = s.newPool(cfg.Capacity.Pool)
	if options.LongLived {
		s.metrics = s.newMetrics()
		st.Events.Subscribers = []func(event.Event){s.metrics.count}
	}
	s.adopt(snapshot)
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

func (s *Service) snapshot() *state.Snapshot { return s.state.Current.Load() }

// Socket returns where a daemon with this configuration listens.
func (s *Service) Socket() Socket { return s.socket }

// TCP returns the settings of the TCP listener, whose address is empty when
// there is to be none.
func (s *Service) TCP() TCP { return s.snapshot().Config.Listen }

// Images returns the store of OCI images.
func (s *Service) Images() *images.Store { return s.state.Images }

// Sources returns the skills' sources.
func (s *Service) Sources() []skills.Source { return slices.Clone(s.snapshot().Sources) }

// ScanExceptions returns the content hashes whose findings the operator accepts.
func (s *Service) ScanExceptions() []string {
	return slices.Clone(s.snapshot().Config.Manage.ScanExceptions)
}

// Close releases the service once no request is under way.
func (s *Service) Close() error {
	s.pool.Close()
	s.background.Wait()
	err := errors.Join(s.backends.close(), s.snapshot().Catalog.Close())
	if s.state.LongLived {
		err = errors.Join(err, s.state.Events.Audit.Sync())
	}
	s.state.Events.Audit.Close()
	return err
}
