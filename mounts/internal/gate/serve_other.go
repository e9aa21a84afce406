//go:build !linux

package gate

import (
	"os"

	"skilld/internal/refusal"
)

// Serve refuses: the gate needs Linux.
func (g *Gate) Serve(dev *os.File, _, _ uint32) error {
	_ = dev.Close()
	return refusal.Unavailable.Errorf("gate_unavailable", "the rules on %s need the gate, which works only on Linux", g.Target)
}
