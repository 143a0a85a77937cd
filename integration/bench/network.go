package main

import (
	"encoding/pem"
	"fmt"
)

func measureNetwork(b *bench) error {
	plain, secure := newOrigin(), newOrigin()
	plain.Start()
	defer plain.Close()
	secure.StartTLS()
	defer secure.Close()
	relayed := b.clientPolicy("relayed", endpoint(plain))
	inspected := b.clientPolicy("inspected", endpoint(secure, "protocol: rest", "enforcement: enforce", "access: read-only"))
	trust := "SSL_CERT_FILE=" + b.file("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))

	if err := b.download(b.client("request", plain.URL+"/big", 1), relayed); err != nil {
		return err
	}
	if err := b.added("Added to each new connection", b.client("connect", plain.URL, 300), relayed); err != nil {
		return err
	}
	// The last figure means nothing unless requests are being judged.
	refused := b.client("refused", secure.URL, 1).in(inspected)
	refused.env, refused.violations = append(refused.env, trust), 1
	if _, _, err := refused.run(); err != nil {
		return err
	}
	requests := b.client("request", secure.URL, 1000)
	requests.env = append(requests.env, trust)
	return b.added("Added to each inspected HTTPS request", requests, inspected)
}

func (b *bench) download(client job, policy string) error {
	taken, err := b.compare(11, client.in(policy).printed, client.printed)
	if err != nil {
		return err
	}
	speed := func(seconds float64) string { return fmt.Sprintf("%.0f MiB/s", downloadBytes/seconds/(1<<20)) }
	ours, direct := taken[0], taken[1]
	// A ratio of speeds is the inverse of the ratio of times.
	r := ratioRow("Bulk download on loopback, no request rules", direct.over(ours))
	r.ours = speed(ours.median())
	r.baseline = speed(direct.median()) + " direct"
	r.print()
	return nil
}

// added reports how many seconds the sandbox adds to each of the client's actions.
func (b *bench) added(measure string, client job, policy string) error {
	taken, err := b.compare(11, client.in(policy).printed, client.printed)
	if err != nil {
		return err
	}
	ours, direct := taken[0], taken[1]
	r := timeRow(measure, ours, "direct", direct)
	r.ours = duration(ours.median()-direct.median()) + " more"
	r.print()
	return nil
}
