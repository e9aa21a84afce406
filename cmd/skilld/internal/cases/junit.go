package cases

import (
	"encoding/xml"
	"fmt"
	"strings"
)

type junitCounts struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Skipped int         `xml:"skipped,attr"`
	Cases   []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	File    string     `xml:"file,attr"`
	Time    string     `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

// JUnit returns the results as JUnit XML, with a suite for each file of cases.
// The encoder replaces whatever XML cannot hold.
func JUnit(results []Result) ([]byte, error) {
	report := junitReport{junitCounts: junitCount(results)}
	for rest := results; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].File == rest[0].File {
			n++
		}
		suite := junitSuite{Name: Printable(rest[0].Skill, ""), junitCounts: junitCount(rest[:n]), Skipped: Count(rest[:n]).Skipped}
		for _, r := range rest[:n] {
			suite.Cases = append(suite.Cases, r.junit())
		}
		report.Suites, rest = append(report.Suites, suite), rest[n:]
	}
	data, err := xml.MarshalIndent(report, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, data), err
}

func junitCount(results []Result) junitCounts {
	var ms int64
	for _, r := range results {
		ms += r.WallMS
	}
	summary := Count(results)
	return junitCounts{len(results), summary.Failed, summary.Errors, seconds(ms)}
}

func seconds(ms int64) string { return fmt.Sprintf("%.3f", float64(ms)/1000) }

func (r Result) junit() junitCase {
	c := junitCase{Name: Printable(r.Name, ""), Class: Printable(r.Skill, ""), File: r.File, Time: seconds(r.WallMS)}
	note := &junitNote{Detail: r.detail()}
	note.Message, _, _ = strings.Cut(note.Detail, "\n")
	switch r.Outcome {
	case Failed:
		c.Failure = note
	case Errored:
		c.Error = note
	case Skipped:
		c.Skipped = note
	}
	return c
}
