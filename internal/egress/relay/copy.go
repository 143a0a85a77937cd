package relay

import (
	"io"
	"net"
	"sync/atomic"
)

const (
	// bulkBytes is how much a stream carries before it counts as a large transfer.
	bulkBytes = 256 << 10
	// maxSplicing bounds the streams that the kernel copies, in the whole process.
	// Each holds a pipe, even while it is idle, which no run's budget counts.
	maxSplicing = 8
)

var splicing atomic.Int32

// copyStream is io.Copy, but spends a pipe only on a few large transfers.
func copyStream(to, from *net.TCPConn) error {
	buffer := make([]byte, 16<<10)
	// The wrappers hide the methods by which io.CopyBuffer would splice.
	plain := struct{ io.Writer }{to}
	for {
		n, err := io.CopyBuffer(plain, io.LimitReader(from, bulkBytes), buffer)
		if err != nil || n < bulkBytes {
			return err
		}
		if splicing.Add(1) <= maxSplicing {
			_, err = io.Copy(to, from)
			splicing.Add(-1)
			return err
		}
		splicing.Add(-1)
	}
}
