package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"skilld/client"
	"skilld/daemon"
	"skilld/daemon/mcpapi"
	"skilld/internal/refusal"
)

// flags holds the flags that several commands share.
type flags struct {
	daemon.Options
	daemon.Local
	workspace string
	json      bool
}

func (f *flags) addCommon(root *cobra.Command) {
	set := root.PersistentFlags()
	set.StringVar(&f.Config, "config", "", "configuration `FILE`")
	set.StringArrayVar(&f.Skills, "skills", nil, "a folder of skills, as `DIR` or NAME=DIR; repeat for more")
	set.StringVar(&f.State, "state", "", "`DIR` for workspaces, images and the audit log (default ~/.local/state/skilld)")
	set.BoolVar(&f.json, "json", false, "print JSON")
	_ = root.MarkPersistentFlagDirname("skills")
	_ = root.MarkPersistentFlagDirname("state")
}

// addCaller is for commands that act as a profile, here or through a daemon.
func (f *flags) addCaller(cmd *cobra.Command) {
	f.addProfile(cmd)
	cmd.Flags().StringVar(&f.Socket, "socket", "", "go through the daemon at this `PATH` or URL, with $SKILLD_TOKEN if it is set")
}

func (f *flags) addProfile(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Profile, "profile", "", "act as the profile `NAME` of the configuration")
}

func (f *flags) addPlace(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Dir, "dir", "", "use this host `DIR` as the working folder, readable and writable")
	cmd.Flags().StringVar(&f.workspace, "workspace", "", "use the workspace `NAME`, whose files are kept")
	_ = cmd.MarkFlagDirname("dir")
}

func (f *flags) addSandbox(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.Backend, "backend", "", "`NAME` of the backend: auto, native, docker or containerd")
	set.StringVar(&f.Image, "image", "", "`NAME` of the root file system: host, or an OCI image")
	_ = cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions([]string{"auto", "native", "docker", "containerd"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *flags) addLimits(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar((*string)(&f.Limits.Timeout), "timeout", "", "limit on wall `TIME`, such as 30s")
	set.StringVar((*string)(&f.Limits.Memory), "memory", "", "limit on memory, a `SIZE` such as 512MiB")
	set.StringVar((*string)(&f.Limits.CPUs), "cpus", "", "limit on CPUs, a `NUMBER` such as 0.5")
	set.StringVar((*string)(&f.Limits.PIDs), "pids", "", "limit on the `NUMBER` of processes and threads")
	set.StringVar((*string)(&f.Limits.Disk), "disk", "", "limit on the `SIZE` of what a run writes")
}

// api is what both the service and a daemon's client offer.
type api interface {
	mcpapi.API
	Readiness(ctx context.Context, name string) (*client.Readiness, error)
	Workspaces(context.Context) (*client.WorkspaceList, error)
	InstallSkill(context.Context, io.Reader, client.InstallOptions) (*client.ManagedSkill, error)
	InstalledSkills(context.Context) (*client.InstalledList, error)
	RemoveSkill(ctx context.Context, name string) (*client.ManagedSkill, error)
	RollBackSkill(ctx context.Context, name string) (*client.ManagedSkill, error)
	EnableSkill(ctx context.Context, name string) (*client.ManagedSkill, error)
	DisableSkill(ctx context.Context, name string) (*client.ManagedSkill, error)
}

type runE = func(cmd *cobra.Command, args []string) error

// withAPI runs a command through the daemon of --socket, or else in this process.
func (f *flags) withAPI(use func(ctx context.Context, a api, args []string) error) runE {
	return func(cmd *cobra.Command, args []string) error {
		if f.Socket == "" {
			return f.withSession(func(ctx context.Context, s *daemon.Session, args []string) error { return use(ctx, s, args) })(cmd, args)
		}
		for _, name := range []string{"config", "skills", "backend", "image", "profile", "dir"} {
			if cmd.Flags().Changed(name) {
				return refusal.Invalid.Errorf("invalid_usage", "--%s cannot go with --socket: the daemon's own configuration decides", name)
			}
		}
		c, err := connect(f.Socket)
		if err != nil {
			return refusal.Invalid.Errorf("invalid_usage", "--socket: %w; the token is taken from $SKILLD_TOKEN", err)
		}
		defer c.Close()
		return use(cmd.Context(), c, args)
	}
}

// connect takes the path of a socket, or the URL of a TCP listener.
func connect(socket string) (*client.Client, error) {
	token := client.WithToken(strings.TrimSpace(os.Getenv("SKILLD_TOKEN")))
	if strings.Contains(socket, "://") {
		return client.NewRemote(socket, token)
	}
	return client.New(socket, token), nil
}

func (f *flags) withSession(use func(ctx context.Context, s *daemon.Session, args []string) error) runE {
	return f.withService(func(ctx context.Context, service *daemon.Service, args []string) error {
		session, err := service.Local(f.Local)
		if err != nil {
			return err
		}
		return use(ctx, session, args)
	})
}

func (f *flags) withService(use func(ctx context.Context, s *daemon.Service, args []string) error) runE {
	return func(cmd *cobra.Command, args []string) error {
		f.Logger = hclog.New(&hclog.LoggerOptions{Name: "skilld", DisableTime: !f.LongLived, JSONFormat: f.LongLived && f.json})
		service, err := daemon.New(f.Options)
		if err != nil {
			return err
		}
		defer func() {
			if err := service.Close(); err != nil {
				f.Logger.Warn(fmt.Sprint("on closing: ", err))
			}
		}()
		return use(cmd.Context(), service, args)
	}
}
