// Package setid lets a script set the setgid or setuid bit on a folder, and on
// nothing else.
//
// A file with either bit could be a program of root's on the host. On a folder
// they are harmless, and common: each folder beneath a setgid one inherits the bit,
// so cp -a and chmod ask for it there. A seccomp filter sees only a call's numbers,
// and cannot tell the two apart. So it stops each chmod that has such a bit, and
// notifies the sandbox's init, which has the script's ids and mounts and no
// capabilities. Init opens the path as a folder, and changes the mode of what it
// opened. The script's own call never goes on, so nothing that the script swaps
// meanwhile can make it reach a file.
package setid
