package supervise

import "context"

func (o offered) Restart(ctx context.Context) bool {
	same, err := o.meter.Restart(ctx)
	return same && err == nil
}
