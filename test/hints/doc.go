// Package hints holds the table of failures with the hint that each must give, and of
// successes and look-alikes that must give none. Every row runs through the built binary.
package hints
