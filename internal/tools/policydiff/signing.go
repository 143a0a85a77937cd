package policydiff

import "github.com/sandboxd/sandboxd/policies"

// signingKeys lists the keys that a fills in like any credential, where b only signs with them.
func signingKeys(a, b *side) (changes []Change) {
	if a.Signs() || !b.Signs() {
		return nil
	}
	for i := range a.Credentials {
		c := &a.Credentials[i]
		if policies.IsSigningKey(c.Name) && len(a.bindings(c)) > 0 {
			changes = append(changes, change(c.Source, "send", c.Name, "itself, and not only signatures"))
		}
	}
	return changes
}

// signsLike reports whether other signs for the service and region that e does.
func (e *endpoint) signsLike(other *endpoint) bool {
	return other.Signs() && other.SigningService == e.SigningService && other.SigningRegion == e.SigningRegion
}
