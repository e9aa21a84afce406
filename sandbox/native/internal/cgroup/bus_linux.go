package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	// busWait bounds one whole exchange with systemd.
	busWait = 5 * time.Second

	systemdName = "org.freedesktop.systemd1"
	systemdPath = "/org/freedesktop/systemd1"
	managerAPI  = systemdName + ".Manager"
)

// manager is a short-lived connection to systemd.
type manager struct {
	ctx   context.Context
	conn  *dbus.Conn
	close context.CancelFunc
}

// connect reaches a manager at its bus's standard socket. The session bus that
// the environment names may be one that systemd is not on.
func connect(ctx context.Context, user bool) (*manager, error) {
	socket := "/run/dbus/system_bus_socket"
	if user {
		socket = cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(os.Geteuid())) + "/bus"
	}
	return dial(ctx, socket)
}

func dial(ctx context.Context, socket string) (*manager, error) {
	ctx, cancel := context.WithTimeout(ctx, busWait)
	conn, err := dbus.Connect("unix:path="+dbus.EscapeBusAddressValue(socket),
		dbus.WithContext(ctx), dbus.WithAuth(dbus.AuthExternal(strconv.Itoa(os.Geteuid()))))
	if err != nil {
		err = cmp.Or(ctx.Err(), err)
		cancel()
		return nil, fmt.Errorf("systemd cannot be reached: %w", err)
	}
	return &manager{ctx: ctx, conn: conn, close: cancel}, nil
}

// call allows activation: a user's bus starts on first use, and must then hold
// the call until systemd has joined it.
func (m *manager) call(object dbus.ObjectPath, method string, result any, args ...any) error {
	err := m.conn.Object(systemdName, object).CallWithContext(m.ctx, method, 0, args...).Store(result)
	if err != nil {
		return cmp.Or(m.ctx.Err(), err)
	}
	return nil
}

func (m *manager) get(object dbus.ObjectPath, api, name string, result any) error {
	return m.call(object, "org.freedesktop.DBus.Properties.Get", result, api, name)
}

// controlGroup returns the cgroup beneath which the manager keeps its units.
func (m *manager) controlGroup() (path string, err error) {
	err = m.get(systemdPath, managerAPI, "ControlGroup", &path)
	return path, err
}

// serviceDelegates asks whether a service has Delegate=yes. In doubt it has not.
func serviceDelegates(ctx context.Context, u unit) bool {
	m, err := connect(ctx, u.user)
	if err != nil {
		return false
	}
	defer m.close()
	var object dbus.ObjectPath
	if m.call(systemdPath, managerAPI+".GetUnit", &object, u.name) != nil {
		return false
	}
	var delegates bool
	return m.get(object, systemdName+".Service", "Delegate", &delegates) == nil && delegates
}

type property struct {
	Name  string
	Value dbus.Variant
}

// startScope moves this process to a new, delegated scope. An empty slice is the
// manager's default. systemd removes the scope when its last process ends.
func (m *manager) startScope(name, slice string) error {
	signals := make(chan *dbus.Signal, 16)
	m.conn.Signal(signals)
	err := m.conn.AddMatchSignalContext(m.ctx,
		dbus.WithMatchSender(systemdName), dbus.WithMatchInterface(managerAPI), dbus.WithMatchMember("JobRemoved"))
	if err != nil {
		return err
	}
	properties := []property{
		{"Description", dbus.MakeVariant("skilld and its sandboxes")},
		// Zero is the caller. A pid could name another process in systemd's namespace.
		{"PIDs", dbus.MakeVariant([]uint32{0})},
		{"Delegate", dbus.MakeVariant(true)},
		{"CollectMode", dbus.MakeVariant("inactive-or-failed")},
	}
	if slice != "" {
		properties = append(properties, property{"Slice", dbus.MakeVariant(slice)})
	}
	var noOtherUnits []struct {
		Name       string
		Properties []property
	}
	var job dbus.ObjectPath
	if err := m.call(systemdPath, managerAPI+".StartTransientUnit", &job, name, "fail", properties, noOtherUnits); err != nil {
		return err
	}
	// The channel closes with the connection, at the latest when the time is up.
	for signal := range signals {
		var id uint32
		var removed dbus.ObjectPath
		var unit, result string
		if dbus.Store(signal.Body, &id, &removed, &unit, &result) != nil || removed != job {
			continue
		}
		if result != "done" {
			return fmt.Errorf("the start of %s ended as %q", name, result)
		}
		return nil
	}
	return cmp.Or(m.ctx.Err(), errors.New("the bus closed"))
}
