package hardening

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

type code = []unix.SockFilter

// span is the code that judges all call numbers from first to the next span.
type span struct {
	first uint32
	code  code
}

// compileFilter translates a profile into a BPF program for this
// machine. It searches call numbers by halves, as the filter is loaded for each
// sandbox and the kernel's cost of that grows with the paths through it.
func compileFilter(profile *specs.LinuxSeccomp) (filter Filter, err error) {
	machine, err := arch.GetInfo("")
	if err != nil {
		return filter, fmt.Errorf("seccomp: %w", err)
	}
	rules := map[int]code{}
	for _, rule := range profile.Syscalls {
		compiled, err := compileRule(rule)
		if err != nil {
			return filter, fmt.Errorf("seccomp rule for %s: %w", rule.Names[0], err)
		}
		for _, name := range rule.Names {
			if number, exists := machine.SyscallNames[name]; exists {
				rules[number] = append(rules[number], compiled...)
			}
		}
	}

	var spans []span
	last := slices.Max(slices.Collect(maps.Keys(rules)))
	for number := 0; number <= last; number++ {
		judge := rules[number]
		if len(judge) != 1 { // no rule, or one with conditions
			judge = append(judge, fail(unix.EPERM))
		}
		if len(spans) == 0 || !slices.Equal(judge, spans[len(spans)-1].code) {
			spans = append(spans, span{uint32(number), judge})
		}
	}
	// Programs fall back from a call that is newer than the profile only on
	// ENOSYS. This covers x32 as well.
	spans = append(spans, span{uint32(last + 1), code{fail(unix.ENOSYS)}})

	program := code{load(archOffset), jump(unix.BPF_JEQ, uint32(machine.ID), 1, 0), fail(unix.ENOSYS), load(numberOffset)}
	program = append(program, search(spans)...)
	if filter.Notifying, err = binary.Append(nil, binary.NativeEndian, program); err != nil {
		return filter, err
	}
	for i := range program {
		if program[i] == notify {
			program[i] = fail(unix.EPERM)
		}
	}
	filter.Refusing, err = binary.Append(nil, binary.NativeEndian, program)
	return filter, err
}

var notify = unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}

func search(spans []span) code {
	if len(spans) == 1 {
		return spans[0].code
	}
	half := len(spans) / 2
	low, high := search(spans[:half]), search(spans[half:])
	if len(low) <= 255 {
		return slices.Concat(code{jump(unix.BPF_JGE, spans[half].first, uint8(len(low)), 0)}, low, high)
	}
	return slices.Concat(code{jump(unix.BPF_JGE, spans[half].first, 0, 1), jump(unix.BPF_JA, uint32(len(low)), 0, 0)}, low, high)
}

// compileRule returns code that gives the rule's verdict, or runs off its end.
func compileRule(rule specs.LinuxSyscall) (code, error) {
	var out code
	switch {
	case rule.Action == specs.ActAllow:
		out = code{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
	case rule.Action == specs.ActNotify:
		out = code{notify}
	case rule.Action == specs.ActErrno && rule.ErrnoRet != nil:
		out = code{fail(unix.Errno(*rule.ErrnoRet))}
	default:
		return nil, fmt.Errorf("unsupported action %s", rule.Action)
	}
	for _, arg := range rule.Args {
		// Of each argument that the profile tests, the kernel uses the low half
		// alone. Testing the high half too would let it disguise a value.
		if arg.Value|arg.ValueTwo > 1<<32-1 {
			return nil, fmt.Errorf("unsupported 64-bit test of argument %d", arg.Index)
		}
		value, skip := uint32(arg.Value), uint8(len(out))
		var test code
		switch arg.Op {
		case specs.OpEqualTo:
			test = code{jump(unix.BPF_JEQ, value, 0, skip)}
		case specs.OpLessThan:
			test = code{jump(unix.BPF_JGE, value, skip, 0)}
		case specs.OpMaskedEqual:
			test = code{{Code: unix.BPF_ALU | unix.BPF_AND, K: value}, jump(unix.BPF_JEQ, uint32(arg.ValueTwo), 0, skip)}
		default:
			return nil, fmt.Errorf("unsupported operator %s", arg.Op)
		}
		out = slices.Concat(code{load(argsOffset + 8*uint32(arg.Index))}, test, out)
	}
	return out, nil
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: ifTrue, Jf: ifFalse}
}

func fail(errno unix.Errno) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}
