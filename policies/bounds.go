package policies

// Bounds on input, so that no file can make loading slow or large.
// docs/policy.md states them.
const (
	maxFileBytes     = 256 << 10
	maxExpandedBytes = 1 << 20 // of text, with aliases followed
	maxNodes         = 100_000 // with aliases followed
	maxDepth         = 32
	maxSources       = 64
	maxListItems     = 1024
	maxTextBytes     = 4096
	maxEnvValueBytes = 64 << 10
	maxPaths         = 256  // in filesystem_policy, after merging
	maxEndpoints     = 1024 // after merging; they are compared pairwise
	maxCredentials   = 64   // after merging
	maxProblems      = 100  // reported for one file

	maxRangedPorts = 1 << 21 // in all the ranges of one file

	maxRulesBytes = 64 << 10 // of Cedar, after merging
)

// Bounds on the guardrails of one run.
const (
	MaxGuardrails     = 64       // files
	MaxGuardrailBytes = 16 << 10 // in each
)
