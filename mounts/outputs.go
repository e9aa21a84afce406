package mounts

import "context"

// FollowOutputs is [Plan.Snapshot] at the cost of what changes, where the disk limit
// has the folder watched already. The result is to be closed.
func (p *Plan) FollowOutputs(ctx context.Context) *Snapshot { return p.files.Follow(ctx, OutputsDir) }
