package server

import (
	"time"
)

// observer takes records to the operator's file, to the metrics and to the collector.
type observer struct {
	*Server
	// admitted is when the run left the queue. It is zero where records are of no one request.
	admitted time.Time
}

func (s *Server) records() *observer { return &observer{Server: s} }

// Write fails only if the file does, which stops the run. A collector never can.
func (o *observer) Write(line []byte) (int, error) {
	o.metrics.count(line, o.admitted)
	if o.config.Collector != nil {
		o.config.Collector.Offer(line)
	}
	if o.config.Records == nil {
		return len(line), nil
	}
	n, err := o.config.Records.Write(line)
	if err != nil {
		o.metrics.countUnwritten()
	}
	return n, err
}
