// Package s3 keeps tables in Amazon S3 and in services like it. Importing it makes
// [store.Open] serve s3://bucket/folder and s3a://bucket/folder, configured as the AWS SDK
// is everywhere:
//
//	import _ "github.com/siltlake/silt/txlog/store/s3"
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/object"
)

func init() {
	open := object.Opener(connect, "AWS_")
	store.Register("s3", open)
	store.Register("s3a", open)
}

// Opener returns an opener that uses the caller's client. Call it for one store, or pass
// it to [store.Register].
func Opener(client *s3.Client) store.Opener {
	return object.Opener(func(_ context.Context, name string) (object.Bucket, error) { return newBucket(client, name) })
}

func connect(ctx context.Context, name string) (object.Bucket, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	return newBucket(s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1") // which names the right one
		o.UsePathStyle = o.BaseEndpoint != nil
		o.ContinueHeaderThresholdBytes = -1 // it costs a round trip
		// The configuration's client has the certificates of AWS_CA_BUNDLE.
		client, ok := cfg.HTTPClient.(*awshttp.BuildableClient)
		if !ok {
			client = awshttp.NewBuildableClient()
		}
		o.HTTPClient = client.WithTransportOptions(object.Tune).Freeze()
		if cfg.RetryMode != aws.RetryModeAdaptive {
			o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
				o.MaxAttempts, o.RateLimiter = object.Tries, ratelimit.None
				o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
					return object.Backoff(max(attempt-1, 0)), nil
				})
			})
		}
	}), name)
}

func newBucket(client *s3.Client, name string) (object.Bucket, error) {
	if strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3") {
		return nil, errors.New("a directory bucket does not list its keys in order: use a general purpose bucket")
	}
	b := &bucket{client: client, name: &name}
	b.region.Store(client.Options().Region)
	return b, nil
}
