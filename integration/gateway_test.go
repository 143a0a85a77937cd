package integration

import "testing"

// The other tests of request rules and credentials need curl, which -short does without.
func TestGatewayJudgesRequestsAndFillsInACredential(t *testing.T) {
	t.Parallel()
	client := requester(t)
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		s.open("a.test", readOnlyREST)
		b.env = append(b.env, "REAL="+secretValue)
		b.use("filesystem_policy: {read_only: [%q]}\ncredentials: {TOKEN: {from_env: REAL, endpoints: [%q]}}", client, s.at("a.test"))
		r := b.keepsSecret("echo $TOKEN; " + client + " send " + s.url + "/item GET DELETE")
		r.prints(tokenPlaceholder+"\n200\n403\n").blocked("http", "DELETE", s.at("a.test")+"/item")
		s.got("GET /item Bearer " + secretValue)
	})
}
