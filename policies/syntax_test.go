package policies

import (
	"fmt"
	"strings"
	"testing"
)

const withMergeKeys = `version: 1
network_policies:
  a:
    binaries: [{path: /usr/bin/curl}]
    endpoints:
      - &read {host: a.test, port: 443, access: read-only}
      - &audited {host: b.test, <<: *read, enforcement: audit}
      - <<: [{port: 8443, host: lost.test}, *audited]
        host: c.test
`

func TestMergeKeysMeanWhatIsWrittenOut(t *testing.T) {
	want := must(mustParse(t, `version: 1
network_policies:
  a:
    binaries: [{path: /usr/bin/curl}]
    endpoints:
      - {host: a.test, port: 443, access: read-only}
      - {host: b.test, port: 443, access: read-only, enforcement: audit}
      - {host: c.test, port: 8443, access: read-only, enforcement: audit}
`).YAML())
	equal(t, "loaded", string(must(mustParse(t, withMergeKeys).YAML())), string(want))
	composed := must(Compose(writeFile(t, "p.yaml", withMergeKeys)))
	equal(t, "composed", string(must(mustParse(t, string(composed)).YAML())), string(want))
}

func TestComposeAddsToAMergedSection(t *testing.T) {
	composed := must(Compose(writeFile(t, "p.yaml", "version: 1\n<<: {limits: {cpus: 2}}"), "local"))
	limits := mustParse(t, string(composed)).Limits
	equal(t, "limits", limits, Limits{CPUs: 2, Pids: must(Load("local")).Limits.Pids})
}

func TestMergeKeysCannotExpandWithoutBound(t *testing.T) {
	text := "version: 1\nm0: &m0 {a: b}\n"
	for i := 1; i < 10; i++ {
		text += fmt.Sprintf("m%d: &m%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*m%d, ", i-1), 10))
	}
	_, err := Parse("p.yaml", []byte(text))
	if err == nil || !strings.Contains(err.Error(), "more than 100000 values") {
		t.Errorf("got %v", err)
	}
}

func TestJSONEscapes(t *testing.T) {
	const text = "\t" + `{"version": 1, "environment": {"set": {"A": "\/a\ud83d\uDE00\u00e9\u00e9", "B": "\\/\"\/\\ud83d", "C\/": "c"}}}` + "\n\t"
	want := map[string]string{"A": "/a😀éé", "B": `\/"/\ud83d`, "C/": "c"}
	equal(t, "loaded", mustParse(t, text).Environment.Set, want)
	equal(t, "composed", mustParse(t, string(must(Compose(writeFile(t, "p.json", text))))).Environment.Set, want)

	const wrong = `{"version": 1, "environment": {"pass": ["\/\ud83d\ude00"]}, "wrong": 1}`
	_, err := Parse("p.json", []byte(wrong))
	if place := fmt.Sprintf("p.json:1:%d:", strings.Index(wrong, `"wrong"`)+1); err == nil || !strings.HasPrefix(err.Error(), place) {
		t.Errorf("got %v, want it at %s", err, place)
	}
	if _, err := Parse("p.json", []byte(`{"version": 1, "environment": {"set": {"A": "\ud83d\u0041"}}}`)); err == nil {
		t.Error("half a surrogate pair loaded")
	}
}

func TestFragmentMayHaveNotes(t *testing.T) {
	for notes, valid := range map[string]bool{"|\n    one\n    ${two}": true, "[one, two]": true, "{a: b}": false} {
		_, problems := Examine(writeFile(t, "p.yaml", "preset:\n  name: a\n  notes: "+notes))
		equal(t, notes, len(problems) == 0, valid)
	}
}
