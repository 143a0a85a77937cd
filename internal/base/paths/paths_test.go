package paths

import "testing"

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/", "/"}: true,
		{"/ab", "/a"}: false, {"/", "/a"}: false, {"/a", ""}: false, {"", ""}: false, {"", "/"}: false, {"pipe:[1]", "/"}: false,
	} {
		if got := Within(pair[0], pair[1]); got != want {
			t.Errorf("Within(%q, %q) = %t", pair[0], pair[1], got)
		}
	}
}
