package syscalls

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/policies"
)

const (
	allow  = unix.SECCOMP_RET_ALLOW
	notify = unix.SECCOMP_RET_USER_NOTIF
	absent = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// The numbers come from a source other than libseccomp, which built the filters.
var architectures = map[string]*arch.Info{"amd64": withLatestCalls(arch.X86_64), "arm64": withLatestCalls(arch.AARCH64)}

// withLatestCalls adds the calls that are newer than the library's tables.
func withLatestCalls(info *arch.Info) *arch.Info {
	for number, name := range map[int]string{468: "file_getattr", 469: "file_setattr", 470: "listns", 471: "rseq_slice_yield", 472: "fchroot"} {
		info.SyscallNumbers[number] = name
		info.SyscallNames[name] = number
	}
	return info
}

type filter struct {
	*arch.Info
	goarch  string
	variant Variant
	vm      *bpf.VM
}

func eachFilter(t *testing.T, test func(*testing.T, filter)) {
	for goarch, info := range architectures {
		for _, v := range Variants() {
			t.Run(goarch+"/"+v.Name(), func(t *testing.T) {
				program, err := Filter(v)
				if goarch != runtime.GOARCH {
					program, err = os.ReadFile("filters/" + goarch + "/" + v.Name())
				}
				if err != nil {
					t.Fatal(err)
				}
				raw := make([]bpf.RawInstruction, len(program)/8)
				if err := binary.Read(bytes.NewReader(program), binary.LittleEndian, raw); err != nil {
					t.Fatal(err)
				}
				instructions, _ := bpf.Disassemble(raw)
				vm, err := bpf.NewVM(instructions)
				if err != nil {
					t.Fatal(err)
				}
				test(t, filter{info, goarch, v, vm})
			})
		}
	}
}

// run lays out a seccomp_data. The interpreter loads words in network order.
func (f filter) run(t *testing.T, audit, number uint32, args [6]uint64) uint32 {
	words := []uint32{number, audit, 0, 0}
	for _, arg := range args {
		words = append(words, uint32(arg), uint32(arg>>32))
	}
	data, _ := binary.Append(nil, binary.BigEndian, words)
	verdict, err := f.vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(verdict)
}

func verdictOf(rule Rule) uint32 {
	if rule.Action == Answer {
		return unix.SECCOMP_RET_ERRNO | uint32(rule.Errno)
	}
	return notify
}

// meeting changes as little of args as it must for the rule to match.
func (f filter) meeting(rule Rule, args [6]uint64) [6]uint64 {
	for _, c := range rule.When {
		if c = c.ForArch(f.goarch); !c.Differs {
			args[c.Arg] = args[c.Arg]&^c.Mask | c.Value
		} else if args[c.Arg] == c.Value {
			args[c.Arg]++
		}
	}
	return args
}

func TestFilterAgreesWithTheTable(t *testing.T) {
	eachFilter(t, func(t *testing.T, f filter) {
		table, rng := Table(f.variant), rand.New(rand.NewPCG(1, 0))
		for number, name := range f.SyscallNumbers {
			if number > Newest || number >= 337 && number < 424 {
				continue
			}
			rules := slices.DeleteFunc(slices.Clone(table), func(r Rule) bool { return !slices.Contains(r.Names, name) })
			var random [6]uint64
			for i := range random {
				random[i] = rng.Uint64()
			}
			probes := [][6]uint64{{}, random}
			for _, rule := range rules {
				probes = append(probes, f.meeting(rule, random), f.meeting(rule, [6]uint64{}))
				for _, c := range rule.When {
					for bit := range 64 {
						near := f.meeting(rule, [6]uint64{})
						near[c.Arg] ^= 1 << bit
						probes = append(probes, near)
					}
				}
			}
			for _, args := range probes {
				got, matched := f.run(t, uint32(f.ID), uint32(number), args), false
				for _, rule := range rules {
					if f.meeting(rule, args) == args {
						if matched = true; got != verdictOf(rule) {
							t.Fatalf("%s%#x = %#x, against %+v", name, args, got, rule)
						}
					}
				}
				if !matched && got != allow {
					t.Fatalf("%s%#x = %#x, though no rule matches", name, args, got)
				}
			}
		}
	})
}

func TestJunkInUpperHalvesDodgesNoRule(t *testing.T) {
	eachFilter(t, func(t *testing.T, f filter) {
		index := NewIndex(f.variant)
		for _, rule := range Table(f.variant) {
			args := f.meeting(rule, [6]uint64{})
			for i := range args {
				args[i] |= 0xffffffff << 32
			}
			for _, name := range rule.Names {
				if number, ok := f.SyscallNames[name]; ok && f.run(t, uint32(f.ID), uint32(number), args) != verdictOf(rule) {
					t.Errorf("%s%#x dodges the filter", name, args)
				}
				if f.goarch != runtime.GOARCH || rule.Action == Answer {
					continue
				}
				if found := index.Find(name, &args); found == nil || found.Action != rule.Action || found.Why != rule.Why {
					t.Errorf("Find(%s%#x) = %+v, for %+v", name, args, found, rule)
				}
			}
		}
	})
}

func TestForeignAndUnknownCallsAreRefused(t *testing.T) {
	eachFilter(t, func(t *testing.T, f filter) {
		const x32 = 0x40000000
		native := uint32(f.ID)
		check := func(audit, number, want uint32) {
			if got := f.run(t, audit, number, [6]uint64{}); got != want || Name(audit, int32(number)) != "" && audit != auditArch {
				t.Fatalf("arch %#x call %#x = %#x, want %#x", audit, number, got, want)
			}
		}
		for number := range uint32(1024) {
			check(unix.AUDIT_ARCH_I386, number, notify)
			check(unix.AUDIT_ARCH_ARM, number, notify)
			check(native, x32|number, notify)
			if number > Newest || number >= 337 && number < 424 || f.goarch == "arm64" && number >= 295 && number < 424 {
				check(native, number, absent)
			}
		}
		check(native, x32-1, absent)
		check(native, 1<<32-1, absent)
	})
}

func TestCallsThatCannotBearEINTRAreNeverTrapped(t *testing.T) {
	eachFilter(t, func(t *testing.T, f filter) {
		const thread = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_THREAD | unix.CLONE_SETTLS
		for name := range strings.FieldsSeq("close close_range fork vfork clone read readv pread64 write writev pwrite64 wait4 waitid futex exit_group") {
			number, ok := f.SyscallNames[name]
			if !ok && f.goarch == "amd64" {
				t.Errorf("%s has no number", name)
			}
			for _, arg := range []uint64{0, uint64(unix.SIGCHLD), unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_PIDFD, thread} {
				if ok && f.run(t, uint32(f.ID), uint32(number), [6]uint64{arg, arg, arg, arg, arg, arg}) != allow {
					t.Errorf("%s(%#x) is not allowed", name, arg)
				}
			}
		}
	})
}

func TestNamesAndReasons(t *testing.T) {
	for _, rule := range slices.Concat(refused(), answered(), trapped()) {
		if rule.Why == "" || (rule.Handle != nil) != (rule.Action == Trap) || rule.Action == Refuse && rule.Errno == 0 || rule.Liftable && (rule.Action != Refuse || rule.When != nil) {
			t.Errorf("malformed rule %+v", rule)
		}
		for _, name := range rule.Names {
			if _, ok := arch.X86_64.SyscallNames[name]; !ok {
				t.Errorf("%q is no system call", name)
			}
			if number, ok := architectures[runtime.GOARCH].SyscallNames[name]; ok && Name(auditArch, int32(number)) != name {
				t.Errorf("call %d is %q, want %q", number, Name(auditArch, int32(number)), name)
			}
		}
	}
	for _, number := range []int32{-1, Newest + 1, 0x40000000 | unix.SYS_OPENAT} {
		if name := Name(auditArch, number); name != "" {
			t.Errorf("call %#x is named %q", number, name)
		}
	}
}

func TestPoliciesCanLiftWhatTheTableLets(t *testing.T) {
	var liftable []string
	for _, rule := range Table(Variant{}) {
		if rule.Liftable {
			liftable = append(liftable, rule.Names...)
		}
	}
	if named := policies.LiftableSyscalls(); !slices.Equal(named, liftable) {
		t.Errorf("a policy may name %q, and the table lifts %q", named, liftable)
	}
}
