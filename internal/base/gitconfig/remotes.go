package gitconfig

import "strings"

// RemoteURLs returns the addresses of a configuration's remotes, in its order.
func RemoteURLs(text []byte) (urls []string) {
	entries, _ := parse(text) // git does nothing with a file that is not valid
	for _, e := range entries {
		if strings.HasPrefix(e.key, "remote.") && strings.HasSuffix(e.key, ".url") {
			urls = append(urls, e.value)
		}
	}
	return urls
}
