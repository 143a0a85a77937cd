package policydiff

import (
	"fmt"
	"testing"
)

func TestPortRangesAreComparedPortByPort(t *testing.T) {
	for _, c := range []struct{ before, after, wider string }{
		{api("ports: [443, 8000-8100]"), api("ports: [443, 8000-8050, 8051-8100]"), "[]"},
		{api("ports: [443, 8000-8100]"), api("ports: [443, 8010-8020]"), "[]"},
		{api("ports: [443, 8000-8100]"), api("ports: [443, 8050-8200]"), "[/x/curl: connect to api.x.test:8101-8200]"},
		{api("ports: [443]"), api("ports: [443, 65000-65535]"), "[/x/curl: connect to api.x.test:65000-65535]"},
		{"sockets: {listen: [3000-3010]}", "sockets: {listen: [3005-3020]}", "[accept other machines on port 3011-3020]"},
	} {
		var allows []string
		for _, change := range compare(parse(t, "old", c.before), parse(t, "new", c.after), "/w").Wider {
			allows = append(allows, change.Allows)
		}
		if got := fmt.Sprint(allows); got != c.wider {
			t.Errorf("%s\n%s\ngot %s, want %s", c.before, c.after, got, c.wider)
		}
	}
}
