package integration

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The secret key and the token both hold secretCore, so keepsSecret looks for them.
const (
	awsKeyID  = "AKIDOFTHETEST"
	awsSecret = secretCore + "/secret"
	awsToken  = secretCore + "/token"
	signedAs  = fullREST + ", credential_binding: {provider: aws}, signing_region: eu-west-1, credential_signing: "
)

func hmacOf(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func awsEscape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// canonicalRequest follows AWS's description of SigV4, and shares no code with the signer.
func canonicalRequest(r *http.Request, service, signedHeaders string) string {
	path, _, _ := strings.Cut(r.RequestURI, "?")
	if service != "s3" {
		path = strings.ReplaceAll(awsEscape(path), "%2F", "/")
	}
	var query []string
	for key, values := range r.URL.Query() {
		for _, value := range values {
			query = append(query, awsEscape(key)+"="+awsEscape(value))
		}
	}
	slices.Sort(query)
	lines := []string{r.Method, path, strings.Join(query, "&")}
	r.Header.Set("Host", r.Host)
	for name := range strings.SplitSeq(signedHeaders, ";") {
		lines = append(lines, name+":"+strings.Join(strings.Fields(strings.Join(r.Header.Values(name), ",")), " "))
	}
	return strings.Join(append(lines, "", signedHeaders, r.Header.Get("X-Amz-Content-Sha256")), "\n")
}

// verifySignatures notes each request with its scope, what stood for its body, and its size.
func verifySignatures(seen *arrivals) http.HandlerFunc {
	authorization := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=` + awsKeyID + `/(\d{8}/([^/]+)/([^/]+)/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`)
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
		if parts == nil || r.Header.Get("X-Amz-Security-Token") != awsToken {
			seen.add("unsigned " + r.RequestURI)
			return
		}
		scope, region, service, signedHeaders, signature := parts[1], parts[2], parts[3], parts[4], parts[5]
		key := []byte("AWS4" + awsSecret)
		for word := range strings.SplitSeq(scope, "/") {
			key = hmacOf(key, word)
		}
		canonical := canonicalRequest(r, service, signedHeaders)
		toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
		payload := r.Header.Get("X-Amz-Content-Sha256")
		if payload == fmt.Sprintf("%x", sha256.Sum256(body)) {
			payload = "hashed"
		}
		if signature != fmt.Sprintf("%x", hmacOf(key, toSign)) {
			payload = "badly signed"
		}
		seen.add(fmt.Sprintf("%s %s %s/%s %s %d", r.Method, r.RequestURI, region, service, payload, len(body)))
		if r.URL.Path == "/echo" {
			fmt.Fprintf(w, "%s\n% x", canonical, canonical)
		}
	}
}

func (b *box) giveAWSKeys() {
	b.env = append(b.env, "ID="+awsKeyID, "KEY="+awsSecret, "SESSION="+awsToken)
	b.use(`credentials: {AWS_ACCESS_KEY_ID: {from_env: ID, provider: aws}, AWS_SECRET_ACCESS_KEY: {from_env: KEY, provider: aws},
  AWS_SESSION_TOKEN: {from_env: SESSION, provider: aws}}`)
}

func (b *box) signingSite(mode, service string) (*site, *arrivals) {
	b.need("curl")
	seen := new(arrivals)
	s := b.newSite(verifySignatures(seen))
	s.open("a.test", signedAs+mode+", signing_service: "+service)
	return s, seen
}

func TestSigningGivesASignatureThatTheServerAccepts(t *testing.T) {
	t.Parallel()
	const (
		asClient = `--aws-sigv4 aws:amz:us-east-1:x -u "$AWS_ACCESS_KEY_ID:x" -H "X-Amz-Security-Token: $AWS_SESSION_TOKEN" `
		claims   = "-H X-Amz-Content-Sha256:"
		chunks   = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
	)
	for _, c := range []struct {
		mode, service string
		requests      [][2]string
	}{
		{"sigv4", "bedrock", [][2]string{
			{asClient + "-d {} $u/model/a.b%3A0/invoke", "POST /model/a.b%3A0/invoke eu-west-1/bedrock hashed 2"},
			{`--http1.1 "$u/?b=x+y&a=%2F&acl"`, "GET /?b=x%20y&a=%2F&acl eu-west-1/bedrock hashed 0"},
			{"--http1.1 -H Transfer-Encoding:chunked -d abc $u/a/", "POST /a/ eu-west-1/bedrock hashed 3"},
		}},
		{"sigv4", "s3", [][2]string{
			{`-H "X-Amz-Meta-A: x  y" $u/a%20b//c`, "GET /a%20b//c eu-west-1/s3 hashed 0"},
			{claims + "UNSIGNED-PAYLOAD -d abc $u/a", "POST /a eu-west-1/s3 UNSIGNED-PAYLOAD 3"},
			{claims + chunks + " -d abc $u/a", "POST /a eu-west-1/s3 " + chunks + " 3"},
			{"-T big $u/a", "PUT /a eu-west-1/s3 UNSIGNED-PAYLOAD 11534336"},
			{claims + "$(sha256sum big | cut -c-64) -T big $u/a", "PUT /a eu-west-1/s3 hashed 11534336"},
		}},
		{`"sigv4:body"`, "s3", [][2]string{{claims + "UNSIGNED-PAYLOAD -d abc $u/a", "POST /a eu-west-1/s3 hashed 3"}}},
		{`"sigv4:no_body"`, "s3", [][2]string{{"-d abc $u/a", "POST /a eu-west-1/s3 UNSIGNED-PAYLOAD 3"}}},
	} {
		t.Run(c.service+"-"+strings.Trim(c.mode, `"`), func(t *testing.T) {
			eachUser(t, func(b *box) {
				s, seen := b.signingSite(c.mode, c.service)
				b.giveAWSKeys()
				script := []string{"u=" + s.url, "truncate -s 11M big"}
				var want []string
				for _, request := range c.requests {
					script = append(script, "curl -sS "+request[0])
					want = append(want, request[1])
				}
				b.keepsSecret("env", script...).clean()
				seen.are(b, want...)
			})
		})
	}
}

func TestSigningKeysAreNeverFilledIn(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s, seen := b.signingSite("sigv4", "s3")
		s.open("b.test", fullREST+", credential_binding: {provider: aws}")
		b.giveAWSKeys()
		for _, args := range []string{"-H X-Amz-Meta-A:$AWS_SECRET_ACCESS_KEY $u/a", "$u/$AWS_SESSION_TOKEN", "https://" + s.at("b.test") + "/?k=$AWS_SECRET_ACCESS_KEY"} {
			b.mentions(b.keepsSecret("curl -sS "+args, "u="+s.url).blocked("http", "GET", "").Reason, "only signs requests")
			seen.are(b)
		}
		r := b.keepsSecret("curl -sS " + s.url + "/echo").clean()
		b.mentions(r.Stdout, "x-amz-security-token:"+strings.Repeat("*", len(awsToken)))
		if strings.Contains(r.Stdout, fmt.Sprintf("% x", secretCore)) {
			b.Errorf("the token got out in hex: %s", r)
		}
		seen.are(b, "GET /echo eu-west-1/s3 hashed 0")
	})
}

func TestSigningRefusesWhatItCannotSign(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s, seen := b.signingSite("sigv4", "bedrock")
		refuses := func(args, why string) {
			b.Helper()
			r := b.keepsSecret("curl -sS "+args, "u="+s.url, "truncate -s 11M big")
			b.mentions(r.blocked("http", "", "").Reason, "cannot be signed", why)
			b.mentions(r.Stdout, why)
			seen.are(b)
		}
		refuses("$u", "no credential AWS_ACCESS_KEY_ID")
		b.giveAWSKeys()
		refuses("-T big $u/a", "10 MiB")
		refuses("-T - $u/a <big", "10 MiB")
		refuses("--http1.1 -T - $u/a <big", "10 MiB")
		refuses("-H X-Amz-Content-Sha256:STREAMING-AWS4-HMAC-SHA256-PAYLOAD -d a $u", "signs each chunk")
		refuses(`"$u/?a=1;b=2"`, "semicolon")
		// More than the sandbox may hold at once, so each must give its share back.
		b.keepsSecret("for i in $(seq 14); do echo a | curl -sS -T - $u/a; done", "u="+s.url).clean()
		seen.are(b, slices.Repeat([]string{"PUT /a eu-west-1/bedrock hashed 2"}, 14)...)
	})
}

func TestSigningCoversTheBodyAfterAMiddleware(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s, seen := b.signingSite("sigv4", "bedrock")
		b.giveAWSKeys()
		b.use("%s", redactor("a.test", "fail_closed"))
		b.write(b.work+"/body", apiKey)
		b.keepsSecret(fmt.Sprintf("curl -sS -H X-Amz-Content-Sha256:%x -d @body %s", sha256.Sum256([]byte(apiKey)), s.url))
		seen.are(b, "POST / eu-west-1/bedrock hashed 10")
	})
}
