// Package bench holds the benchmarks that compare skilld with other ways to run
// a script. docs/performance.md has the commands and the figures.
package bench
