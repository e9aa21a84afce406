package daemon

import (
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

	"skilld/daemon/internal/audit"
	"skilld/daemon/internal/grants"
	"skilld/daemon/internal/manifest"
	"skilld/daemon/internal/proxy"
	"skilld/daemon/internal/redact"
	"skilld/daemon/internal/workspace"
	"skilld/images"
	"skilld/internal/refusal"
	"skilld/internal/text"
	"skilld/mounts"
	"skilld/sandbox"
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

// install returns a set, and whether it had to be built.
func (s *Session) install(ctx context.Context, b *backend, image *images.Image, w wanted, log io.Writer) (set *images.Packages, built bool, err error) {
	info := images.PackagesInfo{ID: w.id(image), Installer: w.Installer, Image: image.Name}
	record := audit.Record{
		Event: audit.Prepare, RunID: workspace.NewRunID(), Caller: s.caller, Status: "ok",
		Backend: b.name, Image: image.Name, ImageDigest: image.Digest, Packages: []string{info.ID},
	}
	if w.skill != nil {
		info.Skill, record.Skill = w.skill.Dir, w.skill.Name
	}
	asked, key := time.Now(), [2]string{info.ID, nameOf(w.skill)}
	set, err = s.service.state.Images.AddPackages(ctx, info, func(scratch string) (string, error) {
		if last, ok := s.service.failedBuilds.Load(key); ok && last.(failedBuild).at.After(asked) {
			return "", last.(failedBuild).err
		}
		built = true
		err := s.runInstaller(ctx, b, w, scratch, log, &record)
		if err != nil && ctx.Err() == nil {
			s.service.failedBuilds.Store(key, failedBuild{time.Now(), err})
		}
		return filepath.Join("workspace", installers[w.Installer].result), err
	})
	if err != nil {
		record.Status, record.Error = "failed", err.Error()
		_, record.ErrorCode = refusal.Of(err)
	}
	if built {
		s.service.state.Record(record)
	}
	return set, built, err
}

// runInstaller uses a sandbox that holds the manifest and nothing of the skill.
// So the result depends on the manifest alone, and skills can share it.
func (s *Session) runInstaller(ctx context.Context, b *backend, w wanted, scratch string, log io.Writer, record *audit.Record) error {
	tool := installers[w.Installer]
	places, err := s.indexOf(ctx, b, w.Installer, w.image)
	if err != nil {
		return err
	}
	index, env := places[0], tool.settings(places[0])
	way, err := indexNetwork(places, s.snap.Config.Dependencies.Network, s.snap.Config.UpstreamProxy)
	if err != nil {
		return err
	}
	folders, err := installerFolders(scratch, w.Files, tool.result)
	if err != nil {
		return refusal.HostError{Err: err}
	}
	p, err := s.prepareOn(ctx, b, w.image, mounts.Layout{SkillsPath: s.snap.Config.SkillsPath, Workspace: folders}, func(p *prepared) error {
		if w.id(p.image) != record.Packages[0] {
			return refusal.Conflict.Errorf("prepare_failed", "the image %s changed while its packages were prepared; try again", p.image.Name)
		}
		return s.service.attachNetwork(way, p)
	})
	if err != nil {
		return err
	}

	var secrets redact.Set
	if password, ok := index.User.Password(); ok {
		secrets = secrets.With(password)
	} else if index.User != nil {
		secrets = secrets.With(index.User.Username())
	}
	if index.User != nil {
		secrets = secrets.With(basicAuth(index.User))
	}
	tail := &capture{limit: 4 << 10}
	both := &lockedWriter{Writer: io.MultiWriter(tail, log)}
	stdout, stderr := secrets.Writer(both), secrets.Writer(both)
	process := sandbox.Process{
		Commands: [][]string{tool.command}, Env: p.env.List(env), Dir: mounts.WorkspaceDir,
		Stdout: stdout, Stderr: stderr, Limits: sandboxLimits(s.snap.Config.Dependencies.Limits),
	}
	finish := s.serve(way, &process, *record, secrets)
	result, err := p.box.Run(ctx, process)
	report := finish()
	_, _ = stdout.Flush(), stderr.Flush()
	record.Connections = connections(report)
	for _, d := range report.Denials {
		record.Denials = append(record.Denials, audit.Denial{Operation: connectOperation, Path: d.Target, Rule: d.Cause})
	}
	if closeErr := p.close(); closeErr != nil || ctx.Err() != nil {
		return errors.Join(closeErr, ctx.Err())
	}

	failed := func(format string, args ...any) error {
		return refusal.Unavailable.Errorf("prepare_failed", "cannot install the %s packages of %s: %s", w.Installer, nameOf(w.skill), fmt.Sprintf(format, args...))
	}
	_, missing := errors.AsType[*sandbox.MissingProgramError](err)
	switch output := text.Printable(strings.TrimSpace(string(tail.bytes())), "\n\t"); {
	case missing, result.Status == sandbox.Failed && strings.HasSuffix(output, "No module named pip"):
		return failed("the image %s has no %s; install it there", p.image.Name, w.Installer)
	case err != nil || result.Status == sandbox.OK:
		return err
	default:
		return failed("%s\n%s", installerCause(result, report), output)
	}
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
