package containerd

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"path/filepath"

	shimtask "github.com/containerd/containerd/api/runtime/task/v2"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/ttrpc"
)

// endForgottenShim is for a container of ours that has no task. If a client goes
// away while a task is being made or deleted, containerd 1.6 loses track of the
// shim, which would then stay for ever.
func (d *driver) endForgottenShim(ctx context.Context, name string) {
	namespace := d.client.DefaultNamespace()
	socket := fmt.Sprintf("%s/s/%x", defaults.DefaultStateDir, sha256.Sum256([]byte(filepath.Join(d.address, namespace, name))))
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return
	}
	connection := ttrpc.NewClient(conn)
	defer connection.Close()
	shim, ctx := shimtask.NewTTRPCTaskClient(connection), namespaces.WithNamespace(ctx, namespace)
	// It may have no container yet, and exits before it answers the second call.
	_, _ = shim.Delete(ctx, &shimtask.DeleteRequest{ID: name})
	_, _ = shim.Shutdown(ctx, &shimtask.ShutdownRequest{ID: name})
}
