package engine

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"skilld/sandbox/internal/contract"
	"skilld/sandbox/internal/engine/wire"
)

// strictDriver starts no container that has a capability.
type strictDriver struct {
	Driver
	started []Container
}

func (d *strictDriver) Start(_ context.Context, c Container) (io.ReadWriteCloser, error) {
	if c.Capabilities != nil {
		return nil, errors.New("denied by policy")
	}
	d.started = append(d.started, c)
	return nil, nil
}

func (*strictDriver) Remove(context.Context, string) error { return nil }

func TestAnEngineThatGivesNoCapabilityStartsTheContainerWithoutRoutes(t *testing.T) {
	driver, check := &strictDriver{}, &wire.Check{}
	s := &engineSandbox{backend: &backend{driver: driver}}
	_, err := s.startContainer(t.Context(), Container{UID: 7}, check, []contract.Route{{Host: "*"}})
	if err != nil || len(driver.started) != 1 || driver.started[0].UID != 7 || check.Routes != nil {
		t.Errorf("started %+v with %+v: %v", driver.started, check, err)
	}
	if err := s.RouteError(); err == nil || !strings.Contains(err.Error(), "denied by policy") {
		t.Errorf("the cause is %v", err)
	}
}
