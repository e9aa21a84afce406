package deps

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"skilld/client"
	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/provision"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/redact"
	"skilld/daemon/internal/resolve"
	"skilld/daemon/internal/run"
	"skilld/daemon/internal/workspace"
	"skilld/images"
	"skilld/internal/refusal"
	"skilld/internal/text"
	"skilld/mounts"
	"skilld/sandbox"
	"skilld/skills"
)

// installer is how one ecosystem's own tool is run on a manifest.
type installer struct {
	interpreter string
	command     []string
	result      string // the folder that it fills
	// settings returns the variables that point it to its index. Unlike
	// arguments, they keep a password out of the process list.
	settings func(index *url.URL) grants.Env
}

var installers = map[string]installer{
	manifest.Pip: {
		interpreter: "python3", result: "python",
		command: []string{
			"python3", "-m", "pip", "install", "--target=python", "--requirement=" + manifest.Requirements, "--constraint=" + manifest.Constraints,
			"--no-input", "--no-cache-dir", "--disable-pip-version-check", "--no-warn-script-location", "--no-warn-conflicts", "--progress-bar=off", "--retries=2",
		},
		settings: func(index *url.URL) grants.Env {
			env := grants.Env{"PIP_INDEX_URL": index.String(), "PIP_EXTRA_INDEX_URL": "", "PIP_CONFIG_FILE": os.DevNull}
			if index.Scheme == "http" {
				env["PIP_TRUSTED_HOST"] = index.Host
			}
			return env
		},
	},
	manifest.NPM: {
		interpreter: "node", result: "node_modules",
		command: []string{"npm", "install", "--omit=dev", "--no-audit", "--no-fund", "--no-update-notifier", "--no-progress", "--fetch-retry-mintimeout=1000", "--fetch-retry-maxtimeout=5000"},
		settings: func(index *url.URL) grants.Env {
			env := grants.Env{"npm_config_registry": index.String()}
			// npm sends the URL's password for metadata only, not for the packages' files.
			if user := index.User; user != nil {
				env["npm_config_//"+index.Host+"/:_auth"] = basicAuth(user)
			}
			return env
		},
	},
}

func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// failedBuild is kept for the runs that waited for the build, which would
// otherwise each repeat it in turn.
type failedBuild struct {
	at  time.Time
	err error
}

// installation is a manifest that is to become a set on a base.
type installation struct {
	caller   *resolve.Caller
	base     *provision.Base
	skill    *skills.Skill // nil for commands
	manifest *manifest.Manifest
}

// install returns a set, and whether it had to be built.
func (r *Resolver) install(ctx context.Context, in installation, log io.Writer) (set *images.Packages, built bool, err error) {
	image := in.base.Image
	info := images.PackagesInfo{ID: setID(in.manifest, image), Installer: in.manifest.Installer, Image: image.Name}
	record := audit.Record{
		Event: audit.Prepare, RunID: workspace.NewRunID(), Caller: in.caller.Identity, Status: "ok",
		Backend: in.base.Backend.Name, Image: image.Name, ImageDigest: image.Digest, Packages: []string{info.ID},
	}
	if in.skill != nil {
		info.Skill, record.Skill = in.skill.Dir, in.skill.Name
	}
	asked, key := time.Now(), [2]string{info.ID, resolve.NameOf(in.skill)}
	set, err = in.caller.State.Images.AddPackages(ctx, info, func(scratch string) (string, error) {
		if last, ok := r.failedBuilds.Load(key); ok && last.(failedBuild).at.After(asked) {
			return "", last.(failedBuild).err
		}
		built = true
		err := r.runInstaller(ctx, in, scratch, log, &record)
		if err != nil && ctx.Err() == nil {
			r.failedBuilds.Store(key, failedBuild{time.Now(), err})
		}
		return filepath.Join("workspace", installers[info.Installer].result), err
	})
	if err != nil {
		record.Status, record.Error, record.ErrorCode = "failed", err.Error(), refusal.Code(err)
	}
	if built {
		in.caller.Record(record)
	}
	return set, built, err
}

// runInstaller uses a sandbox that holds the manifest and nothing of the skill.
// So the result depends on the manifest alone, and skills can share it.
func (r *Resolver) runInstaller(ctx context.Context, in installation, scratch string, log io.Writer, record *audit.Record) error {
	tool, cfg := installers[in.manifest.Installer], in.caller.Snapshot.Config
	places, err := r.indexOf(ctx, in.caller, in.base, in.manifest.Installer)
	if err != nil {
		return err
	}
	spec := &resolve.Spec{
		Internal: true, Caller: in.caller, Record: *record, Commands: [][]string{tool.command}, Limits: cfg.Dependencies.Limits,
		Env: tool.settings(places[0]), Secrets: grants.Secrets{Set: secretsOf(places[0].User)},
		Layout: mounts.Layout{SkillsPath: cfg.SkillsPath},
	}
	if spec.Network, err = indexNetwork(places, cfg.Dependencies.Network, cfg.UpstreamProxy); err != nil {
		return err
	}
	if spec.Layout.Workspace, err = installerFolders(scratch, in.manifest.Files, tool.result); err != nil {
		return refusal.HostError{Err: err}
	}
	tail := run.NewCapture(4 << 10)
	both := &lockedWriter{Writer: io.MultiWriter(tail, log)}
	end, err := r.Runner.RunInternal(ctx, spec, in.base, provision.Packages{}, client.Streams{Stdout: both, Stderr: both})
	record.Connections, record.Denials = end.Connections, end.Denials
	if err = cmp.Or(ctx.Err(), err); err != nil || end.Report.Outcome.Status == sandbox.OK {
		return err
	}

	output := text.Printable(strings.TrimSpace(string(tail.Bytes())), "\n\t")
	cause := installerCause(end.Report.Outcome, end.Report.Traffic) + "\n" + output
	if end.Report.Missing != nil || end.Report.Outcome.Status == sandbox.Failed && strings.HasSuffix(output, "No module named pip") {
		cause = fmt.Sprintf("the image %s has no %s; install it there", in.base.Image.Name, in.manifest.Installer)
	}
	return refusal.Unavailable.Errorf("prepare_failed", "cannot install the %s packages of %s: %s", in.manifest.Installer, resolve.NameOf(in.skill), cause)
}

// secretsOf returns the forms in which an installer may print an index's credentials.
func secretsOf(user *url.Userinfo) (secrets redact.Set) {
	if user == nil {
		return secrets
	}
	secret, ok := user.Password()
	if !ok {
		secret = user.Username()
	}
	return secrets.With(secret).With(basicAuth(user))
}

func installerCause(result sandbox.Result, report proxy.Report) string {
	switch {
	case result.Status != sandbox.Failed:
		return fmt.Sprintf("the installer ended with %s; the operator's key is dependencies.limits", result.Status)
	case len(report.Denials) > 0:
		return fmt.Sprintf("the installer was refused %q (%s); the operator can add to dependencies.allow",
			report.Denials[0].Target, strings.Replace(report.Denials[0].Cause, proxy.NotGranted, "not the index", 1))
	case len(report.Failures) > 0:
		return fmt.Sprintf("the installer could not reach %q: %s", report.Failures[0].Target, report.Failures[0].Cause)
	}
	return fmt.Sprintf("the installer exited with %d", result.ExitCode)
}

func installerFolders(scratch string, files map[string][]byte, result string) (w mounts.Workspace, err error) {
	for name, into := range map[string]*string{"workspace": &w.Work, "uploads": &w.Uploads, "outputs": &w.Outputs, "tmp": &w.Tmp, "home": &w.Home} {
		*into = filepath.Join(scratch, name)
		err = errors.Join(err, os.Mkdir(*into, 0o700))
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(w.Work, name), content, 0o600))
	}
	// An installer that finds nothing to do for this platform makes no folder.
	return w, errors.Join(err, os.Mkdir(filepath.Join(w.Work, result), 0o700))
}

// lockedWriter lets two streams share a writer.
type lockedWriter struct {
	io.Writer
	mu sync.Mutex
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Writer.Write(p)
}
