package hardening

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// filter returns our program as a function that gives 0 for "allowed".
func filter() func(archID uint32, number int, args ...uint64) unix.Errno {
	program := must(compileFilter(must(scriptProfile("memfd_create")))).Refusing
	raw := make([]bpf.RawInstruction, len(program)/8)
	must(binary.Decode(program, binary.NativeEndian, raw))
	instructions, _ := bpf.Disassemble(raw)
	vm := must(bpf.NewVM(instructions))
	return func(archID uint32, number int, args ...uint64) unix.Errno {
		words := [16]uint32{uint32(number), archID}
		for i, arg := range args {
			words[4+2*i], words[5+2*i] = uint32(arg), uint32(arg>>32)
		}
		// The VM is made for packets, and reads words in network order.
		verdict := must(vm.Run(must(binary.Append(nil, binary.BigEndian, words))))
		return unix.Errno(verdict & unix.SECCOMP_RET_DATA)
	}
}

func allows(profile *specs.LinuxSeccomp, name string, args []uint64) bool {
	fails := func(a specs.LinuxSeccompArg) bool {
		v := args[a.Index]
		return !map[specs.LinuxSeccompOperator]bool{
			specs.OpEqualTo: v == a.Value, specs.OpLessThan: v < a.Value, specs.OpMaskedEqual: v&a.Value == a.ValueTwo,
		}[a.Op]
	}
	return slices.ContainsFunc(profile.Syscalls, func(r specs.LinuxSyscall) bool {
		return r.Action == specs.ActAllow && slices.Contains(r.Names, name) && !slices.ContainsFunc(r.Args, fails)
	})
}

func TestProgramMatchesProfileAndIsNoLooserThanDocker(t *testing.T) {
	run, machine, ours := filter(), must(arch.GetInfo("")), must(scriptProfile("memfd_create"))
	dockers := must(docker.GetDefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}}))
	random := rand.New(rand.NewPCG(1, 2))
	for number := range 600 {
		for range 40 {
			args := make([]uint64, 6)
			for i := range args {
				args[i] = uint64(random.Uint32() >> random.IntN(33))
			}
			name := machine.SyscallNumbers[number]
			got := run(uint32(machine.ID), number, args...) == 0
			if got != allows(ours, name, args) || got && !allows(dockers, name, args) {
				t.Fatalf("call %d (%s) with %x: allowed is %v", number, name, args, got)
			}
		}
	}
}

func TestVerdicts(t *testing.T) {
	run, id := filter(), uint32(must(arch.GetInfo("")).ID)
	for name, c := range map[string]struct{ got, want unix.Errno }{
		"read":              {run(id, unix.SYS_READ), 0},
		"mount":             {run(id, unix.SYS_MOUNT), unix.EPERM},
		"new user ns":       {run(id, unix.SYS_CLONE, unix.CLONE_NEWUSER), unix.EPERM},
		"clone3":            {run(id, unix.SYS_CLONE3), unix.ENOSYS},
		"disguised vsock":   {run(id, unix.SYS_SOCKET, 1<<32|unix.AF_VSOCK), unix.EPERM},
		"setuid by chmod":   {run(id, unix.SYS_FCHMOD, 3, 0o4755), unix.EPERM},
		"setgid by create":  {run(id, unix.SYS_OPENAT, 3, 0, unix.O_CREAT, 0o2755), unix.EPERM},
		"setuid by tmpfile": {run(id, unix.SYS_OPENAT, 3, 0, unix.O_TMPFILE, 0o4755), unix.EPERM},
		"own filter":        {run(id, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC), 0},
		"own listener":      {run(id, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), unix.EPERM},
		"unused mode":       {run(id, unix.SYS_OPENAT, 3, 0, unix.O_DIRECTORY, 0o7777), 0},
		"reserve space":     {run(id, unix.SYS_FALLOCATE, 3, 0), unix.EOPNOTSUPP},
		"absent":            {run(id, unix.SYS_MEMFD_CREATE), unix.ENOSYS},
		"x32":               {run(id, 0x40000000|unix.SYS_READ), unix.ENOSYS},
		"i386":              {run(unix.AUDIT_ARCH_I386, 3), unix.ENOSYS},
	} {
		if c.got != c.want {
			t.Errorf("%s: got errno %d, want %d", name, c.got, c.want)
		}
	}
}
