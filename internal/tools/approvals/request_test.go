package approvals

import (
	"fmt"
	"os"
	"testing"
	"time"
)

func TestNoAnswerCountsAmongTooMany(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ticket, err := Ask(t.TempDir(), Request{Action: []byte("{}")}, time.Hour)
	must(err)
	defer ticket.unlock()
	must(ticket.Approve("", 0))
	for i := 1; i <= maxAnswers; i++ {
		if i == maxAnswers {
			if ticket.refresh(); ticket.State != Approved {
				t.Errorf("at the limit, got %s", ticket.State)
			}
		}
		must(os.WriteFile(fmt.Sprintf("%s/%s/%d", ticket.dir, answersDir, i), nil, 0o600))
	}
	if ticket.refresh(); ticket.State != Pending {
		t.Errorf("past the limit, got %s", ticket.State)
	}
}
