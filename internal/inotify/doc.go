// Package inotify holds what the users of Linux's inotify share: where it can be
// trusted, what it is limited to, and how its events are read.
package inotify
