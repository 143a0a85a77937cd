package gateway

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sandboxd/sandboxd/internal/tools/rates"
)

// keepsToRates counts a request that is about to be sent, or answers it with 429.
func (x *exchange) keepsToRates() bool {
	d := x.current().With(x.once)
	rated := d.Rated(x.request)
	for _, ceiling := range x.gateway.Ceilings {
		rated = append(rated, ceiling.Decide(d.Connection()).Rated(x.request)...)
	}
	var limits []rates.Limit
	for _, e := range rated {
		// Not by its line, or a reload that moved the endpoint would renew its allowance.
		limits = append(limits, rates.Limit{Key: fmt.Sprint(e.Host, e.Ports.Ranges(), e.Path), Rate: e.Rate, Source: e.Source})
	}
	excess := x.gateway.Rates.Take(time.Now(), limits...)
	if excess == nil {
		return true
	}
	x.verdict.Policies = []string{excess.Source}
	x.w.Header().Set("Retry-After", strconv.Itoa(excess.RetryAfter))
	x.refuse(errorRate, excess.Reason("The request to "+x.address()))
	return false
}
