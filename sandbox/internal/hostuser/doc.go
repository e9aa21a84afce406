// Package hostuser decides who a sandbox's processes are on a Linux host, and gives
// that user access to the mounted files.
//
// When skilld is an ordinary user, a script is that user and plain mounts do. When
// skilld is root, which is called rootful here, a script gets an id that owns
// nothing. Each mount then has to lend it the access of the folder's owner, and
// [Idmaps.Choose] decides how. All mounts are made detached, in no mount namespace,
// and the backend puts them in place.
package hostuser
