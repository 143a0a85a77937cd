package fsrules

import (
	"debug/elf"
	"encoding/binary"
	"strings"
	"testing"
)

func elfWithLoader(tableAt, nameAt uint64) string {
	header := elf.Header64{Phoff: tableAt, Phnum: 2}
	copy(header.Ident[:], elf.ELFMAG)
	head, _ := binary.Append(nil, binary.NativeEndian, header)
	head, _ = binary.Append(head, binary.NativeEndian, []elf.Prog64{{Type: uint32(elf.PT_LOAD)}, {Type: uint32(elf.PT_INTERP), Off: nameAt}})
	return string(head) + "/lib/ld.so\x00more"
}

var interpreterCases = [][2]string{
	{"#!/bin/sh\necho", "/bin/sh"}, {"#! \t/usr/bin/env python3\n", "/usr/bin/env"}, {"#!/bin/sh", "/bin/sh"},
	{"#!/bin/sh\r\n", "/bin/sh\r"}, {"#!a\x00b", "a"}, {"#!\n/bin/sh", ""}, {" #!/bin/sh", ""}, {"", ""},
	{elfWithLoader(64, 176), "/lib/ld.so"}, {elfWithLoader(64, 176)[:150], ""},
	{elfWithLoader(64, 1<<64-1), ""}, {elfWithLoader(1<<64-8, 176), ""},
}

func TestParseInterpreter(t *testing.T) {
	for _, tt := range interpreterCases {
		if name, _ := ParseInterpreter([]byte(tt[0])); name != tt[1] {
			t.Errorf("ParseInterpreter(%q) = %q, want %q", tt[0], name, tt[1])
		}
	}
}

func FuzzParseInterpreter(f *testing.F) {
	for _, tt := range interpreterCases {
		f.Add(tt[0])
	}
	f.Fuzz(func(t *testing.T, head string) {
		name, script := ParseInterpreter([]byte(head))
		if script != strings.HasPrefix(head, "#!") || !strings.Contains(head, name) || strings.Contains(name, "\x00") || script && strings.ContainsAny(name, " \t\n") {
			t.Errorf("got %q, %v", name, script)
		}
	})
}

func TestParseProcNames(t *testing.T) {
	for _, tt := range []struct {
		path string
		pid  int
		name string
	}{
		{"/proc/12", 12, ""}, {"/proc/12/fd/3", 12, "fd/3"}, {"/proc/12/task/13/mem", 12, "mem"}, {"/proc/12/task", 12, "task"},
		{"/proc/", 0, ""}, {"/proc/sys/1", 0, ""}, {"/proc/+12/mem", 0, ""}, {"12/mem", 0, ""},
	} {
		if pid, name := ProcEntry(tt.path); pid != tt.pid || name != tt.name {
			t.Errorf("ProcEntry(%q) = %d, %q", tt.path, pid, name)
		}
	}
}
