package object

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/siltlake/silt/txlog/store"
)

// A Connector returns the bucket that the host of a location names.
type Connector func(ctx context.Context, host string) (Bucket, error)

// Opener returns an opener of locations of the form scheme://host/folder. Its stores
// share a [Bucket] for each host, and with it connections and credentials. It connects
// anew once an environment variable has changed whose name begins with one of the prefixes.
func Opener(connect Connector, environment ...string) store.Opener {
	var (
		mu      sync.Mutex
		clients = map[[2]string]*client{}
	)
	return func(ctx context.Context, location string) (store.Store, error) {
		settings := slices.DeleteFunc(os.Environ(), func(variable string) bool {
			return !slices.ContainsFunc(environment, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
		})
		return open(location, func(host string) (_ *client, err error) {
			mu.Lock()
			defer mu.Unlock()
			key := [2]string{host, strings.Join(settings, "\x00")}
			if clients[key] == nil {
				// Credentials keep the context to renew themselves under.
				clients[key], err = newClient(context.WithoutCancel(ctx), host, connect)
			}
			return clients[key], err
		})
	}
}

// secret matches a password before the host, and the query of a signed URL.
var secret = regexp.MustCompile(`(?i)^[^/]*:.*@|\?(.*&)?(sig|x-amz-signature|x-goog-signature)=`)

func open(location string, connect func(host string) (*client, error)) (store.Store, error) {
	scheme, rest, _ := strings.Cut(location, "://")
	if secret.MatchString(rest) {
		return nil, errors.New("the location holds a key or a signature, which could end up in a table's log: set it in the environment instead")
	}
	host, folder, _ := strings.Cut(rest, "/")
	if host == "" {
		return nil, fmt.Errorf("%s names no bucket: write scheme://bucket/folder", location)
	}
	folder = strings.TrimSuffix(path.Clean("/"+folder), "/")
	s := &objectStore{location: strings.ToLower(scheme) + "://" + host + folder, prefix: (folder + "/")[1:]}
	var err error
	if s.client, err = connect(host); err != nil {
		return nil, &fs.PathError{Op: "open", Path: s.location, Err: failure{err}}
	}
	return s, nil
}

// A client is what the stores in one bucket share.
type client struct {
	bucket Bucket
	slots  chan struct{}
	probes sync.Map // a store's prefix to its *probe
}

func newClient(ctx context.Context, host string, connect Connector) (*client, error) {
	bucket, err := connect(ctx, host)
	if err != nil {
		return nil, err
	}
	return &client{bucket: bucket, slots: make(chan struct{}, maxRequests)}, nil
}

// do runs a request once there is room for it.
func (c *client) do(ctx context.Context, request func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
		return request()
	case <-ctx.Done():
		return ctx.Err()
	}
}
