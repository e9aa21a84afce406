package refusal

import "net/http"

var statuses = map[Class]int{
	Internal:        http.StatusInternalServerError,
	Invalid:         http.StatusBadRequest,
	Unauthenticated: http.StatusUnauthorized,
	Forbidden:       http.StatusForbidden,
	NotFound:        http.StatusNotFound,
	Conflict:        http.StatusConflict,
	TooLarge:        http.StatusRequestEntityTooLarge,
	Unavailable:     http.StatusServiceUnavailable,
	Busy:            http.StatusTooManyRequests,
}

// Status returns the HTTP status of the class.
func (c Class) Status() int { return statuses[c] }
