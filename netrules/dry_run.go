package netrules

// dryRunRule stands in a record's policies for what only a dry run refuses.
const dryRunRule = "dry_run"

// ForDryRun returns the same rules for a run that may change nothing. Only requests
// that read go out, and a connection whose requests cannot be read is refused.
func (r *Rules) ForDryRun() *Rules {
	dry := *r
	dry.dryRun = true
	dry.readOnly = true
	return &dry
}

func (d Decision) isDryRun() bool { return d.rules != nil && d.rules.dryRun }

const whyDryRunReads = "this is a dry run, which allows only HTTP requests that read"
