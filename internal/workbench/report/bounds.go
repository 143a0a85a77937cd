package report

// Together these keep a report under 100 MiB, with the collector's slack.
// See BenchmarkMillionRecords. Whatever one of them costs is counted in totals.
const (
	maxNameBytes = 256
	maxTextBytes = 4096 // a whole path
	maxListItems = 16

	maxGroups        = 10_000
	maxGroupBytes    = 6 << 20
	maxDeeds         = 5000 // of each kind
	maxDeedBytes     = 1 << 20
	maxEarlyRuns     = 10_000
	maxEarlyBytes    = 8 << 20
	maxOpenRuns      = 10_000
	maxEndedRuns     = 10_000 // that are not listed, and as many again for a while
	maxMembers       = 500_000
	maxListedRuns    = 1000 // with notes, and as many without
	maxRunDetails    = 8    // notes, and policies, of one run
	maxApprovals     = 1000
	maxApprovalBytes = 2 << 20
	maxPolicies      = 200
	maxPolicyBytes   = 4 << 20
	maxSkipped       = 100
	// maxRepeats keeps a damaged count from overflowing a sum.
	maxRepeats      = 1 << 36
	maxTrafficBytes = 1 << 46
)

// budget is the room that a list has left.
type budget struct{ items, bytes int }

func (b *budget) take(bytes int) bool {
	if b.items == 0 || bytes > b.bytes {
		return false
	}
	b.items--
	b.bytes -= bytes
	return true
}
