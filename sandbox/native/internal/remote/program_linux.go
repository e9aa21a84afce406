package remote

import (
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"skilld/sandbox/native/internal/stub"
)

// Program is a list of system calls for one stub, with the data that they
// point to. The first call that fails ends it. Descriptors that it opens or is
// given are closed after it.
type Program struct {
	to      *Process
	data    []byte // as it will lie at stub.Start
	calls   []stub.Call
	fds     []int
	owned   []int // those to close when it is sent
	failure Word
	hasNUL  bool
}

// Word is a place in a stub's memory. As an argument it stands for the value
// there, such as a descriptor that an earlier call returned.
type Word uint32

// Stage tells apart the failures that need different remedies.
type Stage int32

// programPool holds programs that were sent, for their buffers.
var programPool = sync.Pool{New: func() any { return &Program{} }}

// Program begins a program for the process. It is of no use once sent.
func (p *Process) Program() *Program {
	old := programPool.Get().(*Program)
	return &Program{to: p, data: append(old.data[:0], make([]byte, unsafe.Sizeof(stub.Header{}))...), calls: old.calls[:0]}
}

// Describe describes the calls that follow, for the [Error] of one that fails.
func (p *Program) Describe(stage Stage, what string) {
	what = what[:min(len(what), maxReply/2)]
	p.failure = Put(p, stub.Reply{Stage: int32(stage), Length: int32(len(what))})
	p.data = append(p.data, what...)
}

// Call adds a system call, and returns where its result will be. An argument is
// an int, a uintptr, a Word, or a string that is passed as C's.
func (p *Program) Call(number uintptr, args ...any) Word {
	c := stub.Call{Number: number, Failure: uint32(p.failure)}
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			c.Args[i] = uintptr(arg)
		case uintptr:
			c.Args[i] = arg
		case string:
			c.Args[i] = p.Text(arg)
		case Word:
			c.Args[i], c.Loads = uintptr(arg), c.Loads|1<<i
		default:
			panic(fmt.Sprintf("a system call takes no %T", arg))
		}
	}
	c.Result = uint32(Put(p, int32(-1)))
	p.calls = append(p.calls, c)
	return Word(c.Result)
}

func (p *Program) last() *stub.Call { return &p.calls[len(p.calls)-1] }

// Tolerate lets the last call fail with one of errnos, or with any if there is none.
func (p *Program) Tolerate(errnos ...unix.Errno) {
	if len(errnos) == 0 {
		p.last().Tolerated = 1<<64 - 1
	}
	for _, errno := range errnos {
		p.last().Tolerated |= 1 << errno
	}
}

// Then adds calls that are made only if the last call worked. Those that
// otherwise adds, which may be nil, are made after a tolerated failure.
func (p *Program) Then(then, otherwise func()) {
	test := len(p.calls) - 1
	then()
	if otherwise != nil {
		p.Call(stub.Pass)
	}
	jump := len(p.calls) - 1
	p.calls[test].Skip = uint32(jump - test)
	if otherwise != nil {
		otherwise()
		p.calls[jump].Skip = uint32(len(p.calls) - 1 - jump)
	}
}

// Store copies a value to another place.
func (p *Program) Store(at, value Word) {
	p.Call(stub.Pass, value)
	p.last().Result = uint32(at)
}

// Give hands the stub a copy of a descriptor, which must stay open until the
// program is sent. A program takes up to [stub.MaxFDs].
func (p *Program) Give(fd int) Word {
	p.fds = append(p.fds, fd)
	return Word(stub.FirstFD + len(p.fds) - 1)
}

// Put adds values to the program's data. They must hold no Go pointer.
func Put[T any](p *Program, values ...T) Word {
	at := p.next()
	p.data = append(p.data, bytesOf(values)...)
	return at
}

// Ref is [Put] for an argument that is a pointer.
func Ref[T any](p *Program, values ...T) uintptr { return p.Address(Put(p, values...)) }

// Text adds a C string, and returns its address.
func (p *Program) Text(s string) uintptr {
	at := p.next()
	p.hasNUL = p.hasNUL || strings.ContainsRune(s, 0)
	p.data = append(append(p.data, s...), 0)
	return p.Address(at)
}

// Address returns a pointer that is good in the stub.
func (p *Program) Address(at Word) uintptr { return p.to.base + 4*uintptr(at) }

// next aligns the end of the data, and returns it.
func (p *Program) next() Word {
	p.data = append(p.data, make([]byte, -len(p.data)&7)...)
	return Word(stub.Start + len(p.data)/4)
}

// Answer has the stub send size bytes from a place, and descriptors, to
// [Process.Receive].
func (p *Program) Answer(at Word, size uintptr, fds ...Word) {
	parts := Ref(p, Ref(p, stub.Reply{Length: int32(size)}), unsafe.Sizeof(stub.Reply{}), p.Address(at), size)
	message := [7]uintptr{2: parts, 3: 2} // a struct msghdr
	if len(fds) > 0 {
		rights := unix.UnixRights(make([]int, len(fds))...)
		control := Put(p, rights...)
		for i, fd := range fds {
			p.Store(control+unix.SizeofCmsghdr/4+Word(i), fd)
		}
		message[4], message[5] = p.Address(control), uintptr(len(rights))
	}
	p.Call(unix.SYS_SENDMSG, stub.ControlFD, Ref(p, message), unix.MSG_NOSIGNAL)
}

// Done is an [Program.Answer] of only descriptors, if any.
func (p *Program) Done(fds ...Word) { p.Answer(0, 0, fds...) }

func (p *Program) encode(survive bool) ([]byte, error) {
	first := Put(p, p.calls...)
	if len(p.data) > (stub.Words-stub.Start)*4 || len(p.fds) > stub.MaxFDs {
		return nil, unix.E2BIG
	}
	if p.hasNUL {
		return nil, unix.EINVAL
	}
	header := stub.Header{Bytes: uint32(len(p.data)), FirstCall: uint32(first), Calls: uint32(len(p.calls))}
	if survive {
		header.Survive = 1
	}
	copy(p.data, bytesOf([]stub.Header{header}))
	return p.data, nil
}

// bytesOf gives values as the kernel and a stub read them.
func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), uintptr(len(values))*unsafe.Sizeof(*new(T)))
}
