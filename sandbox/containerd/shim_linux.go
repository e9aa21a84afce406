package containerd

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"path/filepath"
	"slices"

	shimtask "github.com/containerd/containerd/api/runtime/task/v2"
	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/ttrpc"
)

// endForgottenShim is for a container of ours that has no task. If a client goes
// away while a task is being made or deleted, its shim would stay for ever.
// containerd 2 ends it at a second request to delete; 1.6 loses track of it.
func (d *driver) endForgottenShim(ctx context.Context, name string) {
	_, _ = d.client.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: name}) // "not found" either way
	// containerd names the socket by its own spelling of its address.
	resolved, _ := filepath.EvalSymlinks(d.address)
	for _, address := range slices.Compact([]string{d.address, resolved}) {
		endShim(ctx, address, d.client.DefaultNamespace(), name)
	}
}

func endShim(ctx context.Context, address, namespace, name string) {
	socket := fmt.Sprintf("%s/s/%x", defaults.DefaultStateDir, sha256.Sum256([]byte(filepath.Join(address, namespace, name))))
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
