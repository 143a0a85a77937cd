package main

import "testing"

func TestRatioAndSpreadComeFromMatchingRounds(t *testing.T) {
	// The rounds' ratios are 5, 1, 4, 2 and 3. The medians' own ratio would be 4.
	ours := samples{5, 10, 8, 2, 9}
	bare := samples{1, 10, 2, 1, 3}
	got := timeRow("work", ours, "bare", bare)
	want := row{measure: "work", ours: "8000 ms", baseline: "2000 ms bare", ratio: "3.00x", spread: "2.00x to 4.00x"}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMedianOfAnEvenNumberOfRounds(t *testing.T) {
	if got := (samples{4, 1, 2, 9}).median(); got != 3 {
		t.Errorf("got %v, want 3", got)
	}
}
