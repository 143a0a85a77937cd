package sandbox

import (
	"bytes"
	"context"
	"math/rand/v2"
	"testing"
)

func TestLogKeepsTheEndWithItsOffsets(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	var log outputLog
	var all []byte
	for range 40 {
		chunk := make([]byte, rng.IntN(MaxLogBytes*3/2)>>rng.IntN(12))
		_, _ = source.Read(chunk)
		_, _ = log.Write(chunk)
		all = append(all, chunk...)

		asked := rng.IntN(len(all) + 10)
		want := min(max(asked, len(all)-MaxLogBytes), len(all))
		got := log.read(expired, int64(asked))
		if got.Offset != int64(want) || !bytes.Equal(got.Data, all[want:]) || got.Ended {
			t.Fatalf("from %d of %d: got %d bytes at %d", asked, len(all), len(got.Data), got.Offset)
		}
	}
	go log.end()
	if got := log.read(t.Context(), int64(len(all))); !got.Ended || len(got.Data) > 0 {
		t.Errorf("at the end: %+v", got)
	}
}
