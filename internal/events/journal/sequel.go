package journal

// A command of a lasting sandbox can leave processes running after its last
// record. What they do, and are refused, goes in a sequel, under the same run id.

// Sequel returns the journal for what follows End, which must be the next call
// on j. It writes nothing until Follow.
func (j *Journal) Sequel() *Journal {
	j.mu.Lock()
	defer j.mu.Unlock()
	sequel := New(j.runID, j.out, j.onError)
	sequel.session = j.session
	sequel.secrets = j.secrets
	sequel.trail = j.trail
	// What is held must be numbered first.
	j.finishActivities()
	sequel.seq = j.seq + 1 // run_end takes one
	return sequel
}

// Follow starts writing, with what was recorded meanwhile. Call it once End has
// returned on the first journal, so that records stay in order.
func (j *Journal) Follow() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writing = j.out != nil || j.trail != nil
	if j.out != nil {
		j.queue = make(chan *[]byte, queueLength)
		j.drained = make(chan error, 1)
		go func() { j.drained <- j.drain() }()
	}
	for _, v := range j.violations {
		v.Count = 0 // only a result has it
		j.emit(line(v))
	}
	j.scheduleActivities()
}

// Close ends a sequel, once all of it is written.
func (j *Journal) Close() {
	j.mu.Lock()
	j.ended = true
	j.finishActivities()
	j.mu.Unlock()
	if j.queue != nil {
		close(j.queue)
		<-j.drained //nolint:errcheck // onError has had the error
	}
}
