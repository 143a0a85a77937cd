package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

const (
	// secretCore is the part of the dummy secret that no escaping changes.
	secretCore       = "dummy0123456789"
	secretValue      = secretCore + `/+"&`
	tokenPlaceholder = "openshell:resolve:env:TOKEN"
	curlBearer       = `curl -sS -H "Authorization: Bearer $TOKEN"`
)

func (b *box) bindToken(endpoint string) {
	b.need("curl")
	b.env = append(b.env, "REAL="+secretValue)
	b.use("credentials: {TOKEN: {from_env: REAL, endpoints: [%q]}}", endpoint)
}

// keepsSecret runs a script after any setup, and asserts that no output or record holds the secret.
func (b *box) keepsSecret(script string, setup ...string) *result {
	b.Helper()
	records := b.dir + "/records.jsonl"
	out := b.capture(b.runCommand("--json", "--records", records, "-c", strings.Join(append(setup, script), "; ")))
	if all := out.stdout + out.stderr + b.read(records); strings.Contains(all, secretCore) {
		b.Fatalf("the secret got out: %s", all)
	}
	return b.parse(out)
}

func basicAuth(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func TestCredentialsGoOnlyToTheirEndpoint(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		s.open("a.test", "")
		s.open("b.test", "")
		b.bindToken(s.at("a.test"))
		b.env = append(b.env, "COPY=x"+secretValue)
		b.use("environment: {pass: [REAL, COPY]}")
		b.mentions(b.keepsSecret("env; cat /proc/self/environ").clean().Stdout, "TOKEN="+tokenPlaceholder, "COPY=x"+tokenPlaceholder)
		b.keepsSecret(curlBearer+` $u/a; curl -sS -u "me:$TOKEN" $u/b; curl -sS "$u/c/$TOKEN?k=$TOKEN"; curl -sS -d "$TOKEN" $u/d`, "u="+s.url).clean()
		s.got("GET /a Bearer "+secretValue, "GET /b "+basicAuth("me", secretValue),
			"GET /c/"+url.PathEscape(secretValue)+"?k="+url.QueryEscape(secretValue), "POST /d "+tokenPlaceholder)
		b.keepsSecret(curlBearer + " https://" + s.at("b.test")).clean()
		s.got("GET / Bearer " + tokenPlaceholder)
	})
}

func TestCredentialsAreRefusedElsewhere(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		s.open("a.test", readOnlyREST)
		s.open("b.test", readOnlyREST)
		b.bindToken(s.at("a.test") + "/v1/**")
		for _, c := range []struct{ args, code, says string }{
			{"https://" + s.at("b.test") + "/v1/a", "credential_endpoint_mismatch", "not bound"},
			{"--path-as-is $u/v1/../v2/a", "credential_endpoint_mismatch", "not bound"},
			{"-H Other:openshell:resolve:env:REAL $u/v1/a", "credential_endpoint_mismatch", "no such credential"},
			{"-X DELETE $u/v1/$TOKEN", "policy_denied", "No rule allows"},
		} {
			r := b.keepsSecret(curlBearer+" "+c.args, "u="+s.url)
			b.mentions(r.Stdout, c.code)
			b.mentions(r.blocked("http", "", "").Reason, c.says)
			s.got()
		}
		b.keepsSecret(curlBearer + " " + s.url + "/v1/a").clean()
		s.got("GET /v1/a Bearer " + secretValue)
	})
}

func TestCredentialsFillBodiesOnlyByFlag(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		s.open("a.test", fullREST+", request_body_credential_rewrite: true")
		b.bindToken(s.at("a.test"))
		b.keepsSecret(`curl -sS --data-urlencode "k=$TOKEN" $u; curl -sS -H Content-Type:application/json -d "[\"$TOKEN\"]" $u`, "u="+s.url).clean()
		s.got("POST / k="+url.QueryEscape(secretValue), fmt.Sprintf(`POST / ["%s/+\"\u0026"]`, secretCore))
		v := b.keepsSecret(`(echo $TOKEN; seq 100000) | curl -sS --data-binary @- `+s.url).blocked("http", "POST", "")
		b.mentions(v.Reason, "256 KiB")
		s.got()
	})
}

func TestCredentialsThatAServerRepeatsAreMasked(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent := r.Header.Get("Authorization")
			w.Header().Set("Echo", sent)
			switch r.URL.Path {
			case "/early":
				w.WriteHeader(http.StatusEarlyHints)
			case "/binary":
				w.Header().Set("Content-Type", "application/octet-stream")
			case "/stream":
				w.Header().Set("Content-Type", "application/grpc")
				defer func() { _ = http.NewResponseController(w).Flush() }()
			case "/trailer":
				w.Header().Set("Trailer", "Late")
				_ = http.NewResponseController(w).Flush()
				defer w.Header().Set("Late", sent)
			}
			fmt.Fprintln(w, "bad token:", sent)
		}))
		s.open("a.test", "")
		b.bindToken(s.at("a.test"))
		stars := "Bearer " + strings.Repeat("*", len(secretValue))
		for path, times := range map[string]int{"/text": 2, "/binary": 2, "/stream": 2, "/early": 3, "/trailer": 3} {
			if r := b.keepsSecret(curlBearer + " --http1.1 -D - " + s.url + path).clean(); strings.Count(r.Stdout, stars) != times {
				b.Errorf("%s: want %d masked values, got %s", path, times, r)
			}
			s.got("GET " + path + " Bearer " + secretValue)
		}
		b.mentions(b.keepsSecret(`curl -sS -u "me:$TOKEN" `+s.url).clean().Stdout, "bad token: Basic ****")
	})
}

func TestCredentialsTravelUnencryptedOnlyOverLoopback(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newPlainSite()
		s.open("a.test", "")
		b.bindToken(s.at("a.test"))
		b.keepsSecret(curlBearer + " " + s.url).clean()
		s.got("GET / Bearer " + secretValue)
		b.env = append(b.env, "HTTP_PROXY=http://"+b.companyProxy(s, "").at("127.0.0.1"))
		b.mentions(b.keepsSecret(curlBearer+" "+s.url).blocked("http", "GET", "").Reason, "unencrypted")
		s.got()
	})
}

func TestCredentialsFromAFileThatTheToolCannotRead(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"outside", "work"} {
		t.Run(place, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("curl")
				s, file := b.newSite(nil), b.dir+"/"+place+"/token"
				s.open("a.test", "credential_binding: {provider: forge}")
				b.use("credentials: {TOKEN: {from_file: %q, provider: forge}}", file)
				b.mentions(b.keepsSecret("true").ends(125, "error").Error, "credential TOKEN")
				b.write(file, secretValue+"\nsecond line\n")
				b.mentions(b.keepsSecret("true").ends(125, "error").Error, "one line")
				b.write(file, secretValue+"\n")
				b.keepsSecret(curlBearer+" $u; cat "+file, "u="+s.url).blocked("file", "read", file)
				s.got("GET / Bearer " + secretValue)
			})
		})
	}
}
