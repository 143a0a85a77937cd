package policydiff

import "testing"

func TestOpenNetworksAreCompared(t *testing.T) {
	const open = "presets: [open-network]\n"
	for _, c := range []struct {
		before, after string
		widens        bool
	}{
		{open + api(readOnly), open, true},
		{open + api("allowed_ips: [10.0.0.0/8]"), open, true},
		{open + api(""), open, false},
		{open + api(readOnly), api(readOnly), false},
		{open, "presets: ['open-network:port=443,binary=/x/curl']", false},
		{"presets: ['open-network:port=443']", open, true},
		{open + "denied_hosts: [a.x.test, 9.9.9.9]", open + "denied_hosts: [x.test, 9.9.0.0/16]", false},
		{open + "denied_hosts: [x.test]", open + "denied_hosts: ['*.x.test']", true},
	} {
		if r := compare(parse(t, "old", c.before), parse(t, "new", c.after), "/w"); r.Widens != c.widens {
			t.Errorf("%s\n%s\n%v", c.before, c.after, r)
		}
	}
}
