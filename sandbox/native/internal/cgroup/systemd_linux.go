package cgroup

import (
	"context"
	"fmt"
)

func keptBySystemd(place) bool { return false }

func escalate(_ context.Context, _ place, cause error) (*Tree, error) {
	return nil, fmt.Errorf("%w; start skilld alone in a delegated cgroup", cause)
}
