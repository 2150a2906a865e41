package object

import (
	"context"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"github.com/siltlake/silt/txlog/store"
)

// objectStore is a folder of a bucket.
type objectStore struct {
	*client
	location string
	prefix   string // of its keys: empty, or ending in a slash
}

func (s *objectStore) Location() string { return s.location }

func (*objectStore) Distant() bool { return true }

func validName(name string) bool { return fs.ValidPath(name) && name != "." }

// key makes the checks with which every operation on a name starts.
func (s *objectStore) key(ctx context.Context, name string) (string, error) {
	if !validName(name) {
		return "", fs.ErrInvalid
	}
	return s.prefix + name, ctx.Err()
}

// request runs an operation that takes one request.
func (s *objectStore) request(ctx context.Context, op, name string, request func(key string) error) error {
	key, err := s.key(ctx, name)
	if err == nil {
		err = s.do(ctx, func() error { return request(key) })
	}
	return s.fail(op, name, err)
}

// fail dresses an error, if there is one, for the caller.
func (s *objectStore) fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: s.location + "/" + name, Err: failure{err}}
}

func (s *objectStore) Put(ctx context.Context, name string, data []byte) error {
	return s.request(ctx, "put", name, func(key string) error { return s.bucket.Put(ctx, key, data, false) })
}

func (s *objectStore) Stat(ctx context.Context, name string) (info store.Info, err error) {
	err = s.request(ctx, "stat", name, func(key string) (err error) {
		if info, err = s.bucket.Head(ctx, key); err == nil {
			info.Name = name
		}
		return err
	})
	return info, err
}

func (s *objectStore) Delete(ctx context.Context, name string) error {
	return s.request(ctx, "delete", name, func(key string) error {
		if err := s.bucket.Delete(ctx, key); !means(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// List does not count on byte order from the service. Azure with a hierarchical namespace
// sorts a folder as if it had no slash: b/ before b.txt, where a store has it after.
func (s *objectStore) List(ctx context.Context, dir, from string) iter.Seq2[store.Info, error] {
	return func(yield func(store.Info, error) bool) {
		prefix := s.prefix
		if dir != "" {
			key, err := s.key(ctx, strings.TrimSuffix(dir, "/"))
			if err != nil {
				yield(store.Info{}, s.fail("list", dir, err))
				return
			}
			prefix = key + "/"
		}
		var held []store.Info // until no later page can have anything before them
		for token, more := "", true; more; more = token != "" {
			var page Page
			if err := s.do(ctx, func() (err error) {
				page, err = s.bucket.List(ctx, prefix, startKey(prefix, from), token)
				return err
			}); err != nil {
				yield(store.Info{}, s.fail("list", dir, err))
				return
			}
			token = page.Next
			reached := ""
			for _, info := range page.Entries {
				reached = max(reached, strings.TrimSuffix(info.Name, "/"))
				if name, ok := strings.CutPrefix(info.Name, prefix); ok && name >= from && isListed(name) {
					held = append(held, info)
				}
			}
			slices.SortFunc(held, func(a, b store.Info) int { return strings.Compare(a.Name, b.Name) })
			held = slices.CompactFunc(held, func(a, b store.Info) bool { return a.Name == b.Name })
			for ; len(held) > 0 && (token == "" || held[0].Name <= reached); held = held[1:] {
				info := held[0]
				if info.Name = info.Name[len(s.prefix):]; !yield(info, nil) {
					return
				}
			}
		}
	}
}

// startKey returns a key that, in either order, comes no later than any name from from on.
func startKey(prefix, from string) string {
	if i := strings.IndexFunc(from, func(r rune) bool { return r <= '/' }); i >= 0 {
		from = from[:i]
	}
	if from == "" {
		return ""
	}
	return prefix + from
}

// isListed leaves out the probe, the objects by which consoles and Hadoop mark a folder, and
// what a store cannot name.
func isListed(name string) bool {
	return validName(strings.TrimSuffix(name, "/")) && name != probeName && !strings.HasSuffix(name, "_$folder$")
}
