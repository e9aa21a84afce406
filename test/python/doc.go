// Package python tests, through the built binary, what skilld does ahead for Python
// scripts: their bytecode, and warm starts.
package python
