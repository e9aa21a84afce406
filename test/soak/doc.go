// Package soak tests a real daemon under load, crashes and a full disk. Its
// flags make the runs longer; docs/load.md has the commands.
package soak
