// Package object makes a [store.Store] of a folder in a bucket. It holds all that
// object stores have in common; the packages s3, gcs and azure each supply a [Bucket].
package object

import (
	"context"
	"fmt"
	"io"

	"github.com/siltlake/silt/txlog/store"
)

// A Bucket makes the requests of one service. It is safe for concurrent use.
//
// When the service answers with an error, a method returns a [*ServiceError]. Methods
// retry what may pass, except for the two that carry a condition: those send one
// request, since the caller must know the fate of each try.
type Bucket interface {
	// Get begins to read part of an object.
	Get(ctx context.Context, key string, r Range) (Content, error)

	// Head returns the size and time of an object.
	Head(ctx context.Context, key string) (store.Info, error)

	// Put writes an object; with ifAbsent, on condition that the key is free.
	Put(ctx context.Context, key string, data []byte, ifAbsent bool) error

	// Upload begins an object that is sent in parts.
	Upload(ctx context.Context, key string) (Upload, error)

	// List returns a page of the objects and folders directly under prefix. It may
	// leave out those before the key start. The first page has an empty token.
	List(ctx context.Context, prefix, start, token string) (Page, error)

	// Delete removes an object.
	Delete(ctx context.Context, key string) error
}

// An Upload is an object whose parts are being sent.
type Upload interface {
	// Part sends a part. Parts count from 1, and are sent concurrently.
	Part(ctx context.Context, number int, data []byte) error

	// Complete joins the parts, on condition that the key is free.
	Complete(ctx context.Context, parts int) error

	// Release frees, as far as it can, what the parts still occupy.
	Release(ctx context.Context, completed bool)
}

// A Range says what to read of an object.
type Range struct {
	Offset, Length int64
	Tail           bool   // the last Length bytes instead, if the service can
	Version        string // if set, another version gives status 412
}

// Content is the reply to [Bucket.Get].
type Content struct {
	Body    io.ReadCloser
	Length  int64  // of Body
	Range   string // the Content-Range header; empty if Body is the whole object
	Version string
}

// A Page is part of a listing.
type Page struct {
	Entries []store.Info // in any order, named by their keys; a folder's ends in a slash
	Next    string       // the token of the next page, if there is one
}

// Header returns r as the value of a Range header.
func (r Range) Header() string {
	if r.Tail {
		return fmt.Sprintf("bytes=-%d", r.Length)
	}
	return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
}
