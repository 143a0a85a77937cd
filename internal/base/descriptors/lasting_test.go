package descriptors

import "testing"

func TestLastingSandboxesLeaveRunsTheirRoom(t *testing.T) {
	p := &pool{limit: func() int { return 20000 }, outside: processReserve, share: minShare}
	p.plan(64, 352)
	before := p.unclaimed()
	var all []*Lasting
	var accounts []*Account
	for range 200 {
		room := p.reserveLasting()
		if room == nil {
			t.Fatalf("only %d fit", len(all))
		}
		all = append(all, room)
		accounts = append(accounts, p.open(false))
	}
	busy := 0
	for all[busy].AddBackground() {
		busy++
	}
	if busy < 45 {
		t.Errorf("only %d can have a background command", busy)
	}
	lease := accounts[0].Take(1000)
	if lease == nil {
		t.Error("nothing is left to borrow")
	}
	for i, room := range all {
		accounts[i].Close()
		room.Release()
	}
	all[0].RemoveBackground() // a command's end may be noticed after its sandbox's
	if after := p.unclaimed(); after != before {
		t.Errorf("%d are unclaimed, and %d were before", after, before)
	}
}
