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

// Traffic counts the bytes that the tool has sent and received on a connection.
type Traffic struct{ Sent, Received atomic.Int64 }

// copyStream is io.Copy, but spends a pipe only on a few large transfers.
func copyStream(to, from *net.TCPConn, copied *atomic.Int64) error {
	buffer := make([]byte, 16<<10)
	// The wrappers hide the methods by which io.CopyBuffer would splice.
	plain := struct{ io.Writer }{to}
	for {
		n, err := io.CopyBuffer(plain, io.LimitReader(from, bulkBytes), buffer)
		copied.Add(n)
		if err != nil || n < bulkBytes {
			return err
		}
		if splicing.Add(1) <= maxSplicing {
			n, err = io.Copy(to, from)
			copied.Add(n)
			splicing.Add(-1)
			return err
		}
		splicing.Add(-1)
	}
}
