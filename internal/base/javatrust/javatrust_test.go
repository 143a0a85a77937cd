package javatrust

import (
	"bytes"
	"encoding/pem"
	"testing"
)

func asPEM(text string) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(text)})
}

func TestExtendKeepsWhatTheStoreTrusts(t *testing.T) {
	want := New(append(asPEM("old"), asPEM("new")...))
	for name, store := range map[string][]byte{
		"JKS":      New(asPEM("old")),
		"PKCS #12": []byte("\x30\x13" + certificateOID + "\xa0\x05\x04\x03old"),
	} {
		if got := Extend(store, asPEM("new")); !bytes.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func FuzzExtend(f *testing.F) {
	for _, seed := range []string{"", jksHeader, certificateOID + "\xa0\x84\xff\xff\xff\xff", string(New(nil))} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, store []byte) {
		got := Extend(store, asPEM("new"))
		if got != nil && (!bytes.HasPrefix(got, []byte(jksHeader)) || !bytes.Contains(got, []byte("new"))) {
			t.Errorf("got %q", got)
		}
	})
}
