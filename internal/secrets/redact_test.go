package secrets

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// tail makes a prefix a token. It is added here so that no scanner takes this file for a leak.
const tail = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"

func TestRedactMasksSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"echo held-by-policy": "echo " + Placeholder("KEY"),
		`curl -H "Authorization: Bearer abc.def" https://a.b`:                                      `curl -H "Authorization: Bearer #" https://a.b`,
		`-H 'proxy-authorization:basic dTpwdw==' next`:                                             `-H 'proxy-authorization:basic #' next`,
		`"Authorization: Basic dTpwdw=="; ls`:                                                      `"Authorization: Basic #"; ls`,
		`-H Authorization:plain https://a.b`:                                                       `-H Authorization:# https://a.b`,
		`Authorization: SSWS 00abcd`:                                                               `Authorization: # #`,
		`{\"Authorization\": \"token abc\"}`:                                                       `{\"Authorization\": \"token #\"}`,
		`'Authorization: Digest username="a", response="b"' x`:                                     `'Authorization: Digest #"#", #"#"' x`,
		`Authorization: AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host;x-amz-date, Signature=b`: `Authorization: AWS4-HMAC-SHA256 # #;# #`,
		"Authorization: Bearer abc; rm x":                                                          "Authorization: Bearer #; rm x",
		"postgres://me:pw@db:5432/x redis://:p@s@cache":                                            "postgres://me:#@db:5432/x redis://:#@cache",
		"https://me:a/b#c@host/x":                                                                  "https://me:#@host/x",
		"https://${USER}:pw@host":                                                                  "https://${USER}:#@host",
		"--password=p&s(s":                                                                         "--password=#",
		"env PASSWORD='p&s s' make":                                                                "env PASSWORD='#' make",
		"https://me:$ecret@host":                                                                   "https://me:#@host",
		"https://me:a;b&c@host":                                                                    "https://me:#;#&#@host",
		"https://" + tail + "@host/x":                                                              "https://#@host/x",
		"/tmp/ghp_" + tail + "/x":                                                                  "/tmp/ghp_#/x",
		`a\nsk-ant-` + tail + " q=%20AKIA" + tail[:16]:                                             `a\nsk-ant-# q=%20AKIA#`,
		"eyJ" + tail + ".eyJ" + tail + "." + tail + " x":                                           "eyJ# x",
		"DB_PASSWORD=hunter2 make --token abcd --secret=xyz1":                                      "DB_PASSWORD=# make --token # --secret=#",
		"GET /x?access_token=abcd&page=2":                                                          "GET /x?access_token=#&page=2",
		`X-Api-Key: 0123abcd {"password": "hunter2"}`:                                              `X-Api-Key: # {"password": "#"}`,
		"curl -u me:hunter2 https://a.b":                                                           "curl -u me:# https://a.b",
		"-----BEGIN EC PRIVATE KEY-----\nMHc+\nAQ==\n-----END EC PRIVATE KEY-----\nls":             "-----BEGIN EC PRIVATE KEY-----#-----END EC PRIVATE KEY-----\nls",
	} {
		want = strings.ReplaceAll(want, "#", redacted)
		if got := (Store{"KEY": "held-by-policy"}).Redact(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestRedactLeavesOrdinaryText(t *testing.T) {
	for _, text := range []string{
		"", "://", "Authorization:", "token=", "-u", "https://a.b:8080/x@y ssh://git@host:22/x http://[::1]/@x docker://alpine:edge@sha256:00",
		"pip install sk-learn-extras-for-everyone npm_config_registry_of_this_project hf_hub_download task-" + tail,
		`-H "Authorization: Bearer $TOKEN"`, "Authorization: Bearer " + Placeholder("KEY"), "https://me:" + Placeholder("KEY") + "@host",
		"Authorization: $(reboot)", "Authorization:\nreboot", "http://a:$(reboot)@b http://a:`reboot`@b", "TOKEN= reboot",
		"credential TOKEN: the variable is unset", "my-token:8443/v1/items", "--token-file /run/t --password-stdin max_token=1 SECRET=/run/s",
		"docker run -u 1000:1000; git push -u origin main; pip -u https://a.b",
	} {
		if got := (Store{}).Redact(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestRedactKnowsASecretByItsNeighbour(t *testing.T) {
	argv := []string{"tool", "--api-key", "two words", "-u", "me:pw", "--name", "kept"}
	want := []string{"tool", "--api-key", redacted, "-u", "me:" + redacted, "--name", "kept"}
	if got := (Store{}).RedactArgv(argv); !slices.Equal(got, want) || argv[2] != "two words" {
		t.Errorf("got %q from %q", got, argv)
	}
	const object = `{"z":["--token","abcd"],"Authorization":"Bearer a\"b","n":1,"password":"hunter2","u":"a\u0026 x://u:p@h\\"}`
	const masked = `{"z":["--token","#"],"Authorization":"Bearer #","n":1,"password":"#","u":"a\u0026 x://u:#@h\\"}`
	if got := string(Store{}.RedactJSON([]byte(object))); got != strings.ReplaceAll(masked, "#", redacted) {
		t.Errorf("got %s", got)
	}
}

func FuzzRedact(f *testing.F) {
	f.Add(`curl -u a:b -H 'Authorization: Digest a="b", c=d' x://u:p/q@h?token=abcd "secret": "abcd" ghp_` + tail)
	f.Fuzz(func(t *testing.T, text string) {
		data, _ := json.Marshal(map[string][]string{text: {text, text}})
		if got := (Store{}).RedactJSON(data); !json.Valid(got) {
			t.Errorf("%s became %s", data, got)
		}
	})
}

// BenchmarkRedact repeats the texts that would make a careless search quadratic.
func BenchmarkRedact(b *testing.B) {
	for _, unit := range []string{"plain words ", "sk-", "eyJ.a ", "a://b:c", "token=/", "token:", "-u=", "Authorization:", "Authorization: a ", "Authorization:a=b,", `\`, "PRIVATE KEY-----"} {
		text := strings.Repeat(unit, 1<<20/len(unit))
		b.Run(unit, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				Store{}.Redact(text)
			}
		})
	}
}
