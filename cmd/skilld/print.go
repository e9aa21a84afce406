package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/docker/go-units"

	"skilld/daemon"
	"skilld/internal/text"
)

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printTable(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = text.Printable(row[i], "")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func size(bytes int64) string { return units.BytesSize(float64(bytes)) }

// printFindings ends with status 1 if any is an error.
func (f *flags) printFindings(findings []daemon.Finding) (err error) {
	var rows [][]string
	failed := false
	for _, finding := range findings {
		rows = append(rows, []string{finding.Level, finding.Subject, strings.ReplaceAll(finding.Message, "\n", "; ")})
		failed = failed || finding.Level == "error"
	}
	if f.json {
		err = printJSON(map[string]any{"ok": !failed, "findings": findings})
	} else {
		err = printTable(rows)
	}
	if err == nil && failed {
		return exitStatus(1)
	}
	return err
}
