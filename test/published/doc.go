// Package published measures how many scripts of published collections start, before and
// after `skilld init` and `skilld images prepare`. docs/init.md has the method.
package published
