package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"skilld/client"
	"skilld/internal/testdaemon"
)

// reportSkill has a script that imports lxml, PIL and some 800-line modules of its own.
func reportSkill(modules int) map[string]string {
	const function = `def cell_%d(row, width=%[1]d):
    """Formats one cell of a row."""
    parts = [str(value).strip() for value in row if value is not None]
    if len(parts) > width:
        raise ValueError(f"row {row!r} has over {width} cells")
    return {"text": ", ".join(parts), "width": max(map(len, parts), default=0)}


`
	files := map[string]string{"skills/public/report/SKILL.md": testdaemon.SkillFile("report")}
	var script, module strings.Builder
	for i := range 800 / strings.Count(function, "\n") {
		fmt.Fprintf(&module, function, i)
	}
	script.WriteString("#!/usr/bin/python3\nfrom lxml import etree\nfrom PIL import Image\n")
	for i := range modules {
		files[fmt.Sprintf("skills/public/report/scripts/part%d.py", i)] = fmt.Sprintf("PART = %d\n%s", i, &module)
		fmt.Fprintf(&script, "import part%d\n", i)
	}
	script.WriteString("Image.new('RGB', (8, 8))\nprint(part0.cell_1([etree.fromstring('<a>hello</a>').text])['text'])\n")
	files["skills/public/report/scripts/report.py"] = script.String()
	return files
}

// BenchmarkPython times a paced run of a script with libraries and modules. It needs
// Debian's python3-lxml and python3-pil.
func BenchmarkPython(b *testing.B) {
	if out, err := exec.Command(python.interpreter, "-c", "import lxml.etree, PIL.Image").CombinedOutput(); err != nil {
		b.Skipf("%s needs lxml and PIL: %s", python.interpreter, out)
	}
	for _, row := range []struct{ name, config, ready string }{
		{"cold", "version: 1\n", "skilld_pool_ready"},
		{"warm_start", "warm_start: true\n", "skilld_warm_start_ready"},
	} {
		for _, modules := range []int{3, 30} {
			b.Run(fmt.Sprintf("%s/%d_modules", row.name, modules), func(b *testing.B) {
				d := testdaemon.New(b, reportSkill(modules))
				d.Write("skilld.yaml", row.config)
				d.Start()
				compare(b, []way{reportOutside(b, d), reportInside(b, d, row.ready)}, "no sandbox")
			})
		}
	}
}

// reportOutside runs a copy of the skill, so that the daemon's has no __pycache__.
func reportOutside(b *testing.B, d *testdaemon.Daemon) way {
	dir := b.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(d.Dir, "skills/public/report/scripts"))); err != nil {
		b.Fatal(err)
	}
	if out, err := exec.Command(python.interpreter, "-m", "compileall", dir).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return command("no sandbox", python.interpreter, filepath.Join(dir, "report.py"))
}

// reportInside paces its runs by a metric that counts what is ready for the next.
func reportInside(b *testing.B, d *testdaemon.Daemon, ready string) way {
	w := way{name: "execute", run: func() ([]byte, error) {
		result, err := d.Execute(context.Background(), client.Request{Skill: "report", Script: "report.py", Workspace: named()})
		if err != nil {
			return nil, err
		}
		return []byte(result.Stdout + result.Stderr), nil
	}, settle: func() {
		d.Eventually("the next sandbox", func() bool { return d.Metric(ready) > 0 })
	}}
	// The first run is the one that has the daemon prepare for the others.
	if err := w.check(); err != nil {
		b.Fatal(err)
	}
	time.Sleep(2 * time.Second)
	return w
}
