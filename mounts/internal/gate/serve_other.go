//go:build !linux

package gate

import (
	"os"

	"skilld/internal/budget"
	"skilld/internal/refusal"
)

// Nothing is watched where no gate serves.
func watchPool() *budget.Pool    { return budget.NewPool(budget.Size{}) }
func instancePool() *budget.Pool { return watchPool() }

func serve(_ any, target string, dev *os.File, _, _ uint32) error {
	_ = dev.Close()
	return refusal.Unavailable.Errorf("gate_unavailable", "the rules on %s need the gate, which works only on Linux", target)
}
