// Package suggest finds the names that a mistyped one probably meant, for the end
// of an error message. Give it only names that the reader may know of.
package suggest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	most = 3
	// Edit distance is quadratic, and nobody mistypes a name this long.
	longest = 256
)

// Nearest returns up to three of known that resemble name, closest first.
func Nearest(name string, known []string) []string {
	if name == "" || len(name) > longest {
		return nil
	}
	name = strings.ToLower(name)
	distance := map[string]int{}
	var near []string
	for _, k := range known {
		if _, seen := distance[k]; seen || len(k) > longest {
			continue
		}
		lower := strings.ToLower(k)
		distance[k] = levenshtein.ComputeDistance(name, lower)
		part := min(len(name), len(lower)) >= 3 && (strings.Contains(lower, name) || strings.Contains(name, lower))
		if part || distance[k] <= max(2, len(name)/3) {
			near = append(near, k)
		}
	}
	slices.SortFunc(near, func(a, b string) int {
		return cmp.Or(distance[a]-distance[b], strings.Compare(a, b))
	})
	return near[:min(len(near), most)]
}

// DidYouMean returns a clause to append to an error, such as
// "; did you mean a or b?", or nothing when no name is near.
func DidYouMean(name string, known []string) string {
	near := Nearest(name, known)
	if len(near) == 0 {
		return ""
	}
	return "; did you mean " + strings.Join(near, " or ") + "?"
}
