// Package gcs keeps tables in Google Cloud Storage. Importing it makes [store.Open] serve
// gs://bucket/folder, with Application Default Credentials:
//
//	import _ "github.com/siltlake/silt/txlog/store/gcs"
//
// It uses Google's client of the JSON API. The client in cloud.google.com/go/storage would
// bring gRPC's service mesh and a metrics exporter into every program.
package gcs

import (
	"context"
	"net/http"
	"os"
	"strings"

	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"
	htransport "google.golang.org/api/transport/http"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/object"
)

func init() { store.Register("gs", object.Opener(connect, "GOOGLE_", "STORAGE_EMULATOR_HOST")) }

// Opener returns an opener that uses the caller's service. Call it for one store, or pass
// it to [store.Register].
func Opener(service *storage.Service) store.Opener {
	return object.Opener(func(_ context.Context, name string) (object.Bucket, error) {
		return &bucket{service.Objects, name}, nil
	})
}

func connect(ctx context.Context, name string) (object.Bucket, error) {
	tuned := new(http.Transport)
	object.Tune(tuned)
	client := &http.Client{Transport: tuned}
	options := []option.ClientOption{option.WithHTTPClient(client)}
	if host := os.Getenv("STORAGE_EMULATOR_HOST"); host != "" {
		if !strings.Contains(host, "://") {
			host = "http://" + host
		}
		options = append(options, option.WithEndpoint(strings.TrimSuffix(host, "/")+"/storage/v1/"))
	} else {
		var err error
		client.Transport, err = htransport.NewTransport(ctx, tuned, option.WithScopes(storage.CloudPlatformScope), option.WithTelemetryDisabled())
		if err != nil {
			return nil, err
		}
	}
	service, err := storage.NewService(ctx, options...)
	if err != nil {
		return nil, err
	}
	return &bucket{service.Objects, name}, nil
}
