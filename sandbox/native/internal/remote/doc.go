// Package remote is skilld's end of a stub, a process that makes the system calls
// that it is sent.
//
// A [Program] is a list of such calls with their data. Adding a call performs
// nothing: it returns a [Word], the place where the result will be, which later
// calls can take as an argument. [Program.Send] does not wait, and a call that
// fails then ends the stub. [Program.Ask] waits for the answer, and the stub
// survives a failure. Either way the [Error] carries the text that
// [Program.Describe] gave the call.
package remote
