package spelling

import "testing"

func TestSlipsAreToldFromOtherNames(t *testing.T) {
	known := []string{"github", "get_issue", "db1", "ls"}
	for written, want := range map[string]string{
		"githb": "github", "gihtub": "github", "GitHub": "github", "githubb": "github", "get-issue": "get_issue", "getIssue": "get_issue",
		"github": "", "gitlab": "", "set_issue": "", "db2": "", "ln": "", "": "",
	} {
		if got := Meant(written, known); got != want {
			t.Errorf("%q: got %q, want %q", written, got, want)
		}
	}
}
