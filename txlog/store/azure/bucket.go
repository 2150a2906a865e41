package azure

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/object"
)

type bucket struct{ client *container.Client }

func translate(err error) error {
	reply, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return err
	}
	e := &object.ServiceError{Status: reply.StatusCode, Code: reply.ErrorCode}
	switch bloberror.Code(e.Code) {
	case bloberror.ContainerNotFound:
		e.Meaning = object.ErrNoBucket
	case bloberror.BlobNotFound:
		e.Meaning = fs.ErrNotExist
	case bloberror.BlobAlreadyExists, bloberror.ConditionNotMet:
		e.Meaning = fs.ErrExist
	}
	return e
}

// isFolder reports whether a blob stands for a folder, as in a hierarchical namespace.
func isFolder(metadata map[string]*string) bool {
	for name, v := range metadata {
		if strings.EqualFold(name, "hdi_isfolder") {
			return strings.EqualFold(value(v), "true")
		}
	}
	return false
}

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// ifAbsent returns the condition that a name is free, and a context in which the SDK does not retry.
func ifAbsent(ctx context.Context) (context.Context, *blob.AccessConditions) {
	return policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1}),
		&blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
}

// Get reads from the offset even when asked for the tail, since Azure has no suffix ranges.
func (b bucket) Get(ctx context.Context, key string, r object.Range) (object.Content, error) {
	options := &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: r.Offset, Count: r.Length}}
	if r.Version != "" {
		options.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(r.Version))}}
	}
	out, err := b.client.NewBlobClient(key).DownloadStream(ctx, options)
	if bloberror.HasCode(err, bloberror.InvalidRange) || err == nil && isFolder(out.Metadata) {
		// A folder answers as an empty blob does.
		if _, headErr := b.Head(ctx, key); headErr != nil {
			if err == nil {
				out.Body.Close()
			}
			return object.Content{}, headErr
		}
	}
	if err != nil {
		return object.Content{}, translate(err)
	}
	content := object.Content{Body: out.Body, Length: -1, Range: value(out.ContentRange), Version: string(value(out.ETag))}
	if out.ContentLength != nil {
		content.Length = *out.ContentLength
	}
	return content, nil
}

func (b bucket) Head(ctx context.Context, key string) (store.Info, error) {
	out, err := b.client.NewBlobClient(key).GetProperties(ctx, nil)
	if err != nil {
		return store.Info{}, translate(err)
	}
	if isFolder(out.Metadata) {
		return store.Info{}, &object.ServiceError{Status: http.StatusNotFound, Message: "it is a folder", Meaning: fs.ErrNotExist}
	}
	return store.Info{Size: value(out.ContentLength), ModTime: value(out.LastModified)}, nil
}

func (b bucket) Put(ctx context.Context, key string, data []byte, conditional bool) error {
	var options blockblob.UploadOptions
	if conditional {
		ctx, options.AccessConditions = ifAbsent(ctx)
	}
	_, err := b.client.NewBlockBlobClient(key).Upload(ctx, streaming.NopCloser(bytes.NewReader(data)), &options)
	return translate(err)
}

func (b bucket) Delete(ctx context.Context, key string) error {
	_, err := b.client.NewBlobClient(key).Delete(ctx, nil)
	return translate(err)
}

func (b bucket) List(ctx context.Context, prefix, start, token string) (object.Page, error) {
	out, err := b.client.NewListBlobsHierarchyPager("/", &container.ListBlobsHierarchyOptions{
		Prefix: optional(prefix), StartFrom: optional(start), Marker: optional(token),
		Include: container.ListBlobsInclude{Metadata: true},
	}).NextPage(ctx)
	if err != nil {
		return object.Page{}, translate(err)
	}
	page, segment := object.Page{Next: value(out.NextMarker)}, value(out.Segment)
	for _, item := range segment.BlobItems {
		if properties := value(item.Properties); !isFolder(item.Metadata) {
			page.Entries = append(page.Entries, store.Info{Name: value(item.Name), Size: value(properties.ContentLength), ModTime: value(properties.LastModified)})
		}
	}
	for _, folder := range segment.BlobPrefixes {
		page.Entries = append(page.Entries, store.Info{Name: value(folder.Name)})
	}
	return page, nil
}

// An upload stages blocks, whose ids set them apart from those of a rival for the same name.
type upload struct {
	client *blockblob.Client
	id     string
}

func (b bucket) Upload(_ context.Context, key string) (object.Upload, error) {
	return upload{b.client.NewBlockBlobClient(key), rand.Text()}, nil
}

// block returns the id of a part. All those of a blob must be of one length.
func (u upload) block(number int) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%06d", u.id, number))
}

func (u upload) Part(ctx context.Context, number int, data []byte) error {
	_, err := u.client.StageBlock(ctx, u.block(number), streaming.NopCloser(bytes.NewReader(data)), nil)
	return translate(err)
}

func (u upload) Complete(ctx context.Context, parts int) error {
	blocks := make([]string, parts)
	for i := range blocks {
		blocks[i] = u.block(i + 1)
	}
	ctx, condition := ifAbsent(ctx)
	_, err := u.client.CommitBlockList(ctx, blocks, &blockblob.CommitBlockListOptions{AccessConditions: condition})
	return translate(err)
}

// Release has no request to make: Azure shows no uncommitted block, and drops them after a week.
func (upload) Release(context.Context, bool) {}
