package stub

const (
	// Variable makes the binary a stub when it is in its environment.
	Variable = "_SKILLD_INIT"
	// Name is what a process list calls it.
	Name = "skilld-init"
)

// The descriptors that outlast a program, besides the standard three.
const (
	ControlFD = 3 // a SOCK_SEQPACKET socket to skilld
	KeptFD    = 4 // at first, skilld's mount namespace
)

// ListenerFD is where init keeps the listener of the script's seccomp filter. It
// reads no standard input.
const ListenerFD = 0

// Hello is a stub's first packet. It has the addresses of all that the stub writes to.
type Hello struct{ Memory, Stack uintptr }

// A stub's memory is an array of 32-bit words. With its address, a program can point into itself.
const (
	Words   = 2 << 20
	MaxFDs  = 64
	FirstFD = 4                // where the descriptors sent with a program are, past a cmsghdr
	Start   = FirstFD + MaxFDs // where a program goes, beginning with its Header
)

// Header begins a program, which may take several packets.
type Header struct {
	Bytes     uint32
	FirstCall uint32 // a word
	Calls     uint32
	// Survive lets the stub go on to the next program after a failure.
	Survive uint32
}

// Call is one system call of a program.
type Call struct {
	Number uintptr
	Args   [6]uintptr
	// Tolerated has a bit for each errno that is no failure, and skips calls. The
	// last bit stands for all higher ones.
	Tolerated uint64
	Skip      uint32
	Loads     uint32 // a bit for each argument that names a word, and means its value
	Result    uint32 // the word that takes the result
	Failure   uint32 // the word at which the Reply to a failure begins
	// Child, on a clone, is the word that holds the child's control socket. The
	// child leaves the program, and waits for one of its own.
	Child uint32
	_     uint32
}

// Numbers that are no system calls.
const (
	// Pass yields its first argument, and skips calls.
	Pass = 1<<16 + iota
	// Supervise takes a child's pid and a signalfd for SIGCHLD. It reaps until
	// no process is left, and yields the child's wait status. If others outlive
	// the child, it sends that status ahead as a Reply of four bytes.
	// Meanwhile each byte from skilld is a signal for all processes, and each call
	// that waits on ListenerFD is answered.
	Supervise
)

// Reply begins each packet to skilld but the first.
type Reply struct {
	Errno  int32 // zero unless a call failed
	Stage  int32 // skilld's own
	Length int32 // of what follows
}
