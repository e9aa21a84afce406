// Package pid1 is the first process of a native sandbox: skilld's own binary,
// started again in new namespaces. It builds the file system that its parent
// describes, gives up its privileges, starts the script and reaps.
//
// It takes over in an init function, and imports next to nothing. Go
// initialises a package as soon as its imports are, so a sandbox does not pay
// for the initialisers of the libraries that the rest of skilld links.
package pid1
