package cases

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"skilld/client"
	"skilld/internal/refusal"
	"skilld/internal/regular"
)

// checker holds a run against what a case expects.
type checker struct {
	service     Service
	skill       *os.Root
	run         *client.Result
	differences []string
}

func (c *checker) differs(format string, args ...any) {
	c.differences = append(c.differences, fmt.Sprintf(format, args...))
}

func (c *checker) all(ctx context.Context, e expectation) error {
	c.ending(e)
	c.denials(e)
	if c.run.Truncated && (e.stdout.equals != nil || e.stderr.equals != nil) {
		c.differs("the output passed its limit and was cut, so it cannot be compared whole")
	}
	if err := c.text("stdout", exact(c.run.Stdout, c.run.StdoutBase64), e.stdout); err != nil {
		return err
	}
	if err := c.text("stderr", exact(c.run.Stderr, c.run.StderrBase64), e.stderr); err != nil {
		return err
	}
	for _, file := range e.files {
		if err := c.file(ctx, file); err != nil {
			return fmt.Errorf("expected file: %w", err)
		}
	}
	return nil
}

func exact(text string, raw []byte) []byte {
	if raw != nil {
		return raw
	}
	return []byte(text)
}

func (c *checker) ending(e expectation) {
	status := c.run.Status
	switch {
	case e.status != "" && status != e.status:
		c.differs("the status is %s (exit code %d), not %s", status, c.run.ExitCode, e.status)
	case e.status == "" && status != client.StatusOK && status != client.StatusFailed:
		c.differs("the status is %s: the script did not end by itself", status)
	case e.exitCode != nil && c.run.ExitCode != *e.exitCode:
		c.differs("the exit code is %d, not %d", c.run.ExitCode, *e.exitCode)
	}
}

func (c *checker) denials(e expectation) {
	if e.noDenials && len(c.run.Denials) > 0 {
		c.differs("no denial was expected, and there are %d", len(c.run.Denials))
	}
	for _, want := range e.denials {
		matches := func(d client.Denial) bool {
			return (want.Operation == "" || want.Operation == d.Operation) && (want.Path == "" || want.Path == d.Path)
		}
		if !slices.ContainsFunc(c.run.Denials, matches) {
			c.differs("no rule denied %s", strings.TrimSpace(want.Operation+" "+want.Path))
		}
	}
}

func (c *checker) text(name string, got []byte, check textCheck) error {
	if check.equals != nil {
		want, err := check.equals.read(c.skill)
		if err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			c.differs("%s differs %s", name, difference(want, got))
		}
	}
	var missing []string
	for _, part := range check.contains {
		if !bytes.Contains(got, []byte(part)) {
			missing = append(missing, fmt.Sprintf("%.200q", part))
		}
	}
	switch lacks := name + " does not contain " + strings.Join(missing, " or "); {
	case len(missing) == 0:
	case len(got) == 0:
		c.differs("%s; it is empty", lacks)
	default:
		c.differs("%s; it is:\n%s", lacks, sample(string(got)))
	}
	return nil
}

func (c *checker) file(ctx context.Context, check fileCheck) error {
	file, err := c.service.ReadFile(ctx, c.run.Workspace, check.path)
	switch {
	case isNotFound(err) && check.absent:
		return nil
	case isNotFound(err):
		c.differs("there is no file %s%s", check.path, c.outputs())
		return nil
	case err != nil:
		return err
	}
	defer file.Close()
	if check.absent {
		c.differs("%s exists, and should not", check.path)
	}
	if check.equals == nil && check.contains == nil {
		return nil
	}
	got, err := regular.ReadAll(file, maxContent)
	if err != nil {
		return fmt.Errorf("cannot read %.200q: %w", check.path, err)
	}
	return c.text(check.path, got, check.textCheck)
}

// outputs helps with a path that is nearly right.
func (c *checker) outputs() string {
	var paths []string
	for _, file := range c.run.Files {
		paths = append(paths, file.Path)
	}
	if len(paths) == 0 {
		return ""
	}
	return "; the run's outputs are:\n" + sample(strings.Join(paths, "\n"))
}

func isNotFound(err error) bool {
	class, _ := refusal.Of(err)
	return err != nil && class == refusal.NotFound
}
