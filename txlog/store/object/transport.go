package object

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"time"
)

const (
	// Tries is how often a request is made before its failure stands.
	Tries = 7

	maxRequests  = 64 // in flight to one bucket
	dialPatience = 10 * time.Second
)

// stall is how long a connection may move no byte. Tests shorten it.
var stall = 30 * time.Second

// Backoff returns how long to wait after a try, counted from 0, has failed.
func Backoff(try int) time.Duration {
	half := 20 * time.Millisecond << min(try, 8)
	return half + rand.N(half)
}

// pause waits after a try has failed, and reports whether to make another.
func pause(ctx context.Context, try int) bool {
	if try+1 >= Tries {
		return false
	}
	select {
	case <-time.After(Backoff(try)):
		return true
	case <-ctx.Done():
		return false
	}
}

// Retry calls request until it succeeds or fails for good. It is for an SDK that does not retry.
func Retry(ctx context.Context, request func() error) error {
	for try := 0; ; try++ {
		if err := request(); err == nil || !transient(err) || !pause(ctx, try) {
			return err
		}
	}
}

// Tune makes a transport keep a connection for each request that may be in flight, and
// give up on a request that stalls. One that is merely long has no time limit.
func Tune(t *http.Transport) {
	t.Proxy = http.ProxyFromEnvironment
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 0, maxRequests
	t.IdleConnTimeout = stall / 2
	t.TLSHandshakeTimeout = dialPatience
	t.DisableCompression = true
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true) // HTTP/2 would squeeze all requests through one connection
	if t.TLSClientConfig != nil {
		t.TLSClientConfig.NextProtos = nil // a cloned transport would still offer it
	}
	dialer, stall := net.Dialer{Timeout: dialPatience}, stall
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Timeout() {
			return nil, dialTimeout{err}
		} else if err != nil {
			return nil, err
		}
		return watchedConn{conn, stall}, nil
	}
}

// A dialTimeout is not retried, since TCP has done so all the while. It says that to the
// SDKs of AWS and Azure, each by the method that it looks for.
type dialTimeout struct{ error }

func (e dialTimeout) Unwrap() error      { return e.error }
func (dialTimeout) RetryableError() bool { return false }
func (dialTimeout) NonRetriable()        {}

// A watchedConn puts off both its deadlines whenever it is used, so that the wait for a
// reply counts from the last byte of the request.
type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall)) // on a closed connection, Read fails too
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}
