package gcs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/object"
)

const contentType = "application/octet-stream"

type bucket struct {
	objects *storage.ObjectsService
	name    string
}

// retry makes a request until it has an answer, which the client does not do itself.
// notFound is what a 404 means.
func retry[Out any](ctx context.Context, notFound error, do func(...googleapi.CallOption) (Out, error)) (out Out, err error) {
	err = object.Retry(ctx, func() error {
		out, err = do()
		return translate(err, notFound)
	})
	return out, err
}

func translate(err, notFound error) error {
	reply, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	e := &object.ServiceError{Status: reply.Code, Message: cmp.Or(reply.Message, reply.Body)}
	switch {
	case e.Status == http.StatusPreconditionFailed:
		e.Meaning = fs.ErrExist
	case e.Status == http.StatusNotFound && strings.Contains(e.Message, "bucket does not exist"):
		e.Meaning = object.ErrNoBucket
	case e.Status == http.StatusNotFound:
		e.Meaning = notFound
	}
	return e
}

func (b *bucket) Get(ctx context.Context, key string, r object.Range) (object.Content, error) {
	get := b.objects.Get(b.name, key).Context(ctx)
	get.Header().Set("Range", r.Header())
	if generation, err := strconv.ParseInt(r.Version, 10, 64); err == nil {
		get.IfGenerationMatch(generation)
	}
	reply, err := retry(ctx, fs.ErrNotExist, get.Download)
	if err != nil {
		return object.Content{}, err
	}
	return object.Content{
		Body: reply.Body, Length: reply.ContentLength,
		Range: reply.Header.Get("Content-Range"), Version: reply.Header.Get("X-Goog-Generation"),
	}, nil
}

func (b *bucket) Head(ctx context.Context, key string) (store.Info, error) {
	o, err := retry(ctx, fs.ErrNotExist, b.objects.Get(b.name, key).Context(ctx).Do)
	if err != nil {
		return store.Info{}, err
	}
	return describe(o)
}

func describe(o *storage.Object) (store.Info, error) {
	updated, err := time.Parse(time.RFC3339, o.Updated)
	return store.Info{Name: o.Name, Size: int64(o.Size), ModTime: updated}, err
}

func (b *bucket) Put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	sum := binary.BigEndian.AppendUint32(nil, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
	put := func() error {
		o := &storage.Object{Name: key, ContentType: contentType, Crc32c: base64.StdEncoding.EncodeToString(sum)}
		insert := b.objects.Insert(b.name, o).Media(bytes.NewReader(data), googleapi.ChunkSize(0)).Context(ctx)
		if ifAbsent {
			insert.IfGenerationMatch(0)
		}
		_, err := insert.Do()
		return translate(err, object.ErrNoBucket)
	}
	if ifAbsent {
		return put()
	}
	return object.Retry(ctx, put)
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	return object.Retry(ctx, func() error { return translate(b.objects.Delete(b.name, key).Context(ctx).Do(), fs.ErrNotExist) })
}

func (b *bucket) List(ctx context.Context, prefix, start, token string) (object.Page, error) {
	list := b.objects.List(b.name).Prefix(prefix).Delimiter("/").Fields("nextPageToken", "prefixes", "items(name,size,updated)").Context(ctx)
	if start != "" {
		list.StartOffset(start)
	}
	if token != "" {
		list.PageToken(token)
	}
	out, err := retry(ctx, object.ErrNoBucket, list.Do)
	if err != nil {
		return object.Page{}, err
	}
	page := object.Page{Next: out.NextPageToken}
	for _, o := range out.Items {
		info, err := describe(o)
		if err != nil {
			return object.Page{}, err
		}
		page.Entries = append(page.Entries, info)
	}
	for _, folder := range out.Prefixes {
		page.Entries = append(page.Entries, store.Info{Name: folder})
	}
	return page, nil
}
