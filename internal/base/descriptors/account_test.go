package descriptors

import (
	"os"
	"testing"
)

func poolOf(limit int) *pool {
	return &pool{limit: func() int { return limit }, outside: processReserve, share: minShare}
}

func takeAll(a *Account) (leases []*Lease) {
	for lease := a.Take(1); lease != nil; lease = a.Take(1) {
		leases = append(leases, lease)
	}
	return leases
}

func TestLoneRunGetsAllButTheReserves(t *testing.T) {
	if got := len(takeAll(poolOf(1024).open(true))); got != 1024-processReserve-runReserve {
		t.Error("it got", got)
	}
}

func TestGreedyRunsLeaveEveryPlannedRunItsShare(t *testing.T) {
	const clients = 100
	for _, limit := range []int{512, 1024, 4096, 20000} {
		p := poolOf(limit)
		used := processReserve + clients
		for range p.plan(64, clients) {
			got := len(takeAll(p.open(false)))
			used += runReserve + got
			if got < p.share || used > limit {
				t.Fatalf("of %d, a run got %d, and %d are in use", limit, got, used)
			}
		}
	}
}

func TestWhatIsGivenBackCanBeTakenAgain(t *testing.T) {
	p := poolOf(1024)
	first := p.open(false)
	leases := takeAll(first)
	leases[0].Release()
	leases[0].Release()
	if got := len(takeAll(first)); got != 1 {
		t.Errorf("one release freed %d", got)
	}
	file, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	leases[1].TieTo(file)
	if first.Take(1) != nil {
		t.Error("a lease ended before its file")
	}
	file.Close()
	if first.Take(1) == nil {
		t.Error("a lease outlived its file")
	}
	first.Close()
	leases[2].Release()
	if got := len(takeAll(p.open(false))); got != len(leases) || first.Take(1) != nil {
		t.Errorf("the next run got %d, and the first %d", got, len(leases))
	}
}
