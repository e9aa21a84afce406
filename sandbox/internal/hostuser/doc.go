// Package hostuser owns who a sandbox's processes are on a Linux host, and the
// idmapped mounts that give that user the access of a folder's owner.
package hostuser
