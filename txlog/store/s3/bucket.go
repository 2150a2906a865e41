package s3

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/object"
)

type bucket struct {
	client *s3.Client
	name   *string
	region atomic.Value // a string: the client's, until S3 names another
}

// call makes a request in the bucket's region. One that S3 turns away for its region has had
// no effect, and so is made again even if it carries a condition.
func call[In, Out any](ctx context.Context, b *bucket, method func(context.Context, *In, ...func(*s3.Options)) (*Out, error), in *In, options ...func(*s3.Options)) (*Out, error) {
	for moved := false; ; moved = true {
		region := b.region.Load().(string)
		out, err := method(ctx, in, append(options, func(o *s3.Options) { o.Region = region })...)
		reply, answered := errors.AsType[*awshttp.ResponseError](err)
		api, understood := errors.AsType[smithy.APIError](err)
		if !answered || !understood {
			return out, err
		}
		status, actual := reply.HTTPStatusCode(), reply.Response.Header.Get("X-Amz-Bucket-Region")
		if moved || actual == "" || actual == region || status != http.StatusMovedPermanently && status != http.StatusBadRequest {
			return nil, translate(status, api)
		}
		b.region.Store(actual)
		if put, ok := any(in).(*s3.PutObjectInput); ok {
			_, _ = put.Body.(*bytes.Reader).Seek(0, 0)
		}
	}
}

func translate(status int, api smithy.APIError) error {
	err := &object.ServiceError{Status: status, Code: api.ErrorCode(), Message: api.ErrorMessage()}
	switch {
	case err.Code == "NoSuchBucket":
		err.Meaning = object.ErrNoBucket
	case status == http.StatusPreconditionFailed, err.Code == "PreconditionFailed":
		err.Meaning = fs.ErrExist
	case err.Code == "NoSuchKey":
		err.Meaning = fs.ErrNotExist
	case status == http.StatusOK: // completing an upload can fail after the status is sent
		err.Status = http.StatusInternalServerError
	}
	return err
}

// missing gives its meaning to a 404 with no body.
func missing(err error) error {
	if reply, ok := errors.AsType[*object.ServiceError](err); ok && reply.Code == "NotFound" {
		reply.Meaning = fs.ErrNotExist
	}
	return err
}

func once(o *s3.Options) { o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 }

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func (b *bucket) Get(ctx context.Context, key string, r object.Range) (object.Content, error) {
	out, err := call(ctx, b, b.client.GetObject, &s3.GetObjectInput{Bucket: b.name, Key: &key, Range: new(r.Header()), IfMatch: optional(r.Version)})
	if err != nil {
		return object.Content{}, missing(err)
	}
	content := object.Content{Body: out.Body, Length: -1, Range: aws.ToString(out.ContentRange), Version: aws.ToString(out.ETag)}
	if out.ContentLength != nil {
		content.Length = *out.ContentLength
	}
	return content, nil
}

func (b *bucket) Head(ctx context.Context, key string) (store.Info, error) {
	out, err := call(ctx, b, b.client.HeadObject, &s3.HeadObjectInput{Bucket: b.name, Key: &key})
	if err != nil {
		return store.Info{}, missing(err)
	}
	return store.Info{Size: aws.ToInt64(out.ContentLength), ModTime: aws.ToTime(out.LastModified)}, nil
}

func (b *bucket) Put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	in := &s3.PutObjectInput{Bucket: b.name, Key: &key, Body: bytes.NewReader(data)}
	var options []func(*s3.Options)
	if ifAbsent {
		in.IfNoneMatch, options = new("*"), append(options, once)
	}
	_, err := call(ctx, b, b.client.PutObject, in, options...)
	return err
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	_, err := call(ctx, b, b.client.DeleteObject, &s3.DeleteObjectInput{Bucket: b.name, Key: &key})
	return missing(err)
}

func (b *bucket) List(ctx context.Context, prefix, start, token string) (object.Page, error) {
	out, err := call(ctx, b, b.client.ListObjectsV2, &s3.ListObjectsV2Input{
		Bucket: b.name, Prefix: &prefix, Delimiter: new("/"), StartAfter: optional(before(start)), ContinuationToken: optional(token),
		EncodingType: types.EncodingTypeUrl, // XML cannot hold control characters
	})
	if err != nil {
		return object.Page{}, err
	}
	var page object.Page
	for _, o := range out.Contents {
		page.Entries = append(page.Entries, store.Info{Name: aws.ToString(o.Key), Size: aws.ToInt64(o.Size), ModTime: aws.ToTime(o.LastModified)})
	}
	for _, folder := range out.CommonPrefixes {
		page.Entries = append(page.Entries, store.Info{Name: aws.ToString(folder.Prefix)})
	}
	if out.EncodingType == types.EncodingTypeUrl {
		for i, entry := range page.Entries {
			if page.Entries[i].Name, err = url.QueryUnescape(entry.Name); err != nil {
				return object.Page{}, err
			}
		}
	}
	if aws.ToBool(out.IsTruncated) {
		if page.Next = aws.ToString(out.NextContinuationToken); page.Next == "" {
			return object.Page{}, errors.New("the listing is cut short and names no next page: the server must support ListObjectsV2")
		}
	}
	return page, nil
}

// before returns a key shortly before key, since S3 lists from after the one that it is given.
func before(key string) string {
	last, size := utf8.DecodeLastRuneInString(key)
	rest := key[:len(key)-size]
	if '0' < last && last < utf8.RuneSelf {
		return rest + string(last-1) + "~"
	}
	return rest
}

type upload struct {
	*bucket
	key, id  *string
	checksum types.ChecksumAlgorithm
	parts    sync.Map // number to types.CompletedPart
}

func (b *bucket) Upload(ctx context.Context, key string) (object.Upload, error) {
	u := &upload{bucket: b, key: &key}
	if b.client.Options().RequestChecksumCalculation == aws.RequestChecksumCalculationWhenSupported {
		u.checksum = types.ChecksumAlgorithmCrc32
	}
	out, err := call(ctx, b, b.client.CreateMultipartUpload, &s3.CreateMultipartUploadInput{Bucket: b.name, Key: &key, ChecksumAlgorithm: u.checksum})
	if err != nil {
		return nil, err
	}
	u.id = out.UploadId
	return u, nil
}

func (u *upload) Part(ctx context.Context, number int, data []byte) error {
	in := &s3.UploadPartInput{Bucket: u.name, Key: u.key, UploadId: u.id, PartNumber: new(int32(number)), Body: bytes.NewReader(data), ChecksumAlgorithm: u.checksum}
	out, err := call(ctx, u.bucket, u.client.UploadPart, in)
	if err == nil {
		u.parts.Store(number, types.CompletedPart{PartNumber: in.PartNumber, ETag: out.ETag, ChecksumCRC32: out.ChecksumCRC32})
	}
	return err
}

func (u *upload) Complete(ctx context.Context, parts int) error {
	list := &types.CompletedMultipartUpload{}
	for i := range parts {
		part, _ := u.parts.Load(i + 1)
		list.Parts = append(list.Parts, part.(types.CompletedPart))
	}
	in := &s3.CompleteMultipartUploadInput{Bucket: u.name, Key: u.key, UploadId: u.id, MultipartUpload: list, IfNoneMatch: new("*")}
	_, err := call(ctx, u.bucket, u.client.CompleteMultipartUpload, in, once)
	return err
}

func (u *upload) Release(ctx context.Context, completed bool) {
	if !completed {
		_, _ = call(ctx, u.bucket, u.client.AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: u.name, Key: u.key, UploadId: u.id})
	}
}
