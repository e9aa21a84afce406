package gate

import (
	"golang.org/x/sys/unix"

	"skilld/mounts/internal/guard"
	"skilld/policy"
)

// What a denial names when a [Budget] is the cause.
const (
	causeDescriptors = "the run has its whole share of open files in gated mounts; close some"
	causeNodes       = "the run has used its whole share of different names in gated mounts"
)

// meter charges one mount's descriptors and nodes to its run's budget. The few
// descriptors that last no longer than a request are not counted.
type meter struct {
	*Budget
	target  string
	guard   *guard.Guard
	charged int // nodes
}

// open calls open if the run may hold another descriptor, and records a denial if not.
func (m *meter) open(op policy.Operation, open func() (int, error)) (int, error) {
	if !m.descriptors.Take(1) {
		m.guard.Denials.Record(guard.Denial{Operation: op, Path: m.target, Rule: causeDescriptors})
		return -1, unix.EMFILE
	}
	return m.openTaken(open)
}

// openIfFree is open for a descriptor that the request can do without.
func (m *meter) openIfFree(open func() (int, error)) (int, error) {
	if !m.descriptors.Take(1) {
		return -1, unix.EMFILE
	}
	return m.openTaken(open)
}

func (m *meter) openTaken(open func() (int, error)) (int, error) {
	fd, err := open()
	if err != nil {
		m.descriptors.Give(1)
	}
	return fd, err
}

func (m *meter) close(fd int) {
	_ = unix.Close(fd)
	m.descriptors.Give(1)
}

// growNodes pays for n nodes in all. It comes before a change on the host, so
// that a refusal leaves none.
func (m *meter) growNodes(op policy.Operation, n int) error {
	if !m.growNodesIfFree(n) {
		m.guard.Denials.Record(guard.Denial{Operation: op, Path: m.target, Rule: causeNodes})
		return unix.ENOMEM
	}
	return nil
}

// growNodesIfFree is growNodes for a node that the request can do without.
func (m *meter) growNodesIfFree(n int) bool {
	if n > m.charged && !m.nodes.Take(n-m.charged) {
		return false
	}
	m.charged = max(m.charged, n)
	return true
}

// hasRoomToSpare reports whether the mount could have over twice its nodes. Those that
// a listing makes ahead of need then leave room for those that the script asks for.
func (m *meter) hasRoomToSpare() bool {
	spare := m.charged + 2048
	if !m.nodes.Take(spare) {
		return false
	}
	m.nodes.Give(spare)
	return true
}

// shrinkNodes gives back all but n.
func (m *meter) shrinkNodes(n int) {
	if n < m.charged {
		m.nodes.Give(m.charged - n)
		m.charged = n
	}
}
