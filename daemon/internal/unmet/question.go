package unmet

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"skilld/client"
	"skilld/daemon/internal/run"
	"skilld/daemon/internal/support"
	"skilld/internal/needs/names"
)

// question is one that probe.sh answers with yes or no.
type question struct {
	kind Kind
	// name is, for Pip, a dotted module or "=" and a distribution.
	name string
	// pythons are the interpreters of which the first that exists is asked, with spaces between.
	pythons string
}

const (
	defaultPython = "python3 python"
	// These keep one probe's arguments within Linux's limits.
	maxName      = 256
	maxQuestions = 400
)

var (
	isPython = regexp.MustCompile(`^(?:/[\w./+-]+/)?(?:python|pypy)[\d.]{0,8}$`)

	//go:embed probe.sh
	probeScript string
	//go:embed probe.py
	probeModules string
)

func programNeed(alternatives []string, evidence string) Lack {
	r := client.Requirement{Name: alternatives[0], Alternatives: alternatives[1:], Evidence: evidence}
	for _, name := range slices.Backward(alternatives) {
		if program, _ := names.LookProgram(path.Base(name)); program.Conda != "" {
			r.Conda = program.Conda
		}
	}
	return Lack{Kind: Program, Requirement: r}
}

func waysOf(need Lack, pythons string) (ways [][]question) {
	for i, name := range slices.Concat([]string{need.Name}, need.Alternatives) {
		way := []question{{kind: need.Kind, name: name}}
		if need.Kind == Pip {
			// Any distribution that has the module will do, such as opencv-python-headless for cv2.
			way = nil
			for _, module := range need.Modules {
				way = append(way, question{Pip, module, pythons})
			}
			if i > 0 || way == nil {
				way = []question{{Pip, "=" + name, pythons}}
			}
		}
		ways = append(ways, way)
		if base := support.WrapperNeeds(name); need.Kind == Program && base != "" {
			ways = append(ways, []question{{kind: Program, name: base}})
		}
	}
	return ways
}

// askable reports whether anything could have the name.
func (q question) askable() bool {
	return len(q.name) <= maxName && !strings.Contains(q.name, "\x00") && (q.kind != Pip || !strings.ContainsAny(q.name, " \t\r\n"))
}

// ask puts at most maxQuestions to one sandbox.
func ask(ctx context.Context, runner *run.Runner, probe run.Probe, questions []question) (map[question]bool, error) {
	// Each argument gets a line, with a letter for each of its questions.
	arguments := map[string][]question{}
	for _, q := range questions {
		key := string(q.kind) + ":" + q.name
		if q.kind == Pip {
			key = string(Pip) + ":" + q.pythons + ":"
		}
		arguments[key] = append(arguments[key], q)
	}
	keys := slices.Sorted(maps.Keys(arguments))
	args := []string{"sh", "-c", probeScript, "sh", probeModules, path.Dir(probe.Caller.Snapshot.Config.SkillsPath)}
	for _, key := range keys {
		for _, q := range arguments[key] {
			if q.kind == Pip {
				key += " " + q.name
			}
		}
		args = append(args, key)
	}
	out, err := runner.Probe(ctx, probe, args...)
	if err != nil {
		return nil, err
	}
	answers, lines := map[question]bool{}, strings.Fields(out)
	for i, key := range keys {
		if len(lines) != len(keys) || len(lines[i]) != len(arguments[key]) {
			return nil, fmt.Errorf("the probe of the image %s gave the answer %.200q, which does not fit its questions", probe.Base.Image.Name, out)
		}
		for j, q := range arguments[key] {
			answers[q] = lines[i][j] == 'y'
		}
	}
	return answers, nil
}
