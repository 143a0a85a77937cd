package launcher

// Exposes reports whether a command might change what an absolute path holds.
// Only Config.Records is guarded, so ask this of a file for Command.Records.
func (s *Sandbox) Exposes(path string) bool { return s.inner.Exposes(path) }
