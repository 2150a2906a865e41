package gcs

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/api/storage/v1"

	"github.com/siltlake/silt/txlog/store/object"
)

const (
	maxSources = 32 // of one compose request
	maxDeletes = 8  // at a time
)

// An upload keeps its parts as objects beside the key, and composes them. The JSON
// API has no other way to send parts in parallel.
type upload struct {
	*bucket
	key, id string
	pieces  sync.Map // the keys of what may have been stored
}

func (b *bucket) Upload(_ context.Context, key string) (object.Upload, error) {
	return &upload{bucket: b, key: key, id: rand.Text()}, nil
}

// piece returns the key of a part, or at a higher level of several joined. It is not hidden,
// so that vacuum deletes what a crash leaves among data files.
func (u *upload) piece(level, number int) string {
	dir, _ := path.Split(u.key)
	key := fmt.Sprintf("%supload-%s-%d-%d.tmp", dir, u.id, level, number)
	u.pieces.Store(key, nil)
	return key
}

func (u *upload) Part(ctx context.Context, number int, data []byte) error {
	return u.Put(ctx, u.piece(0, number), data, false)
}

func (u *upload) Complete(ctx context.Context, parts int) error {
	var keys []string
	for i := range parts {
		keys = append(keys, u.piece(0, i+1))
	}
	for level := 1; len(keys) > maxSources; level++ {
		var joined []string
		for group := range slices.Chunk(keys, maxSources) {
			key := u.piece(level, len(joined)+1)
			if _, err := retry(ctx, nil, u.compose(ctx, key, group).Do); err != nil {
				return err
			}
			joined = append(joined, key)
		}
		keys = joined
	}
	_, err := u.compose(ctx, u.key, keys).IfGenerationMatch(0).Do()
	return translate(err, nil)
}

func (u *upload) compose(ctx context.Context, key string, sources []string) *storage.ObjectsComposeCall {
	request := &storage.ComposeRequest{Destination: &storage.Object{ContentType: contentType}}
	for _, source := range sources {
		request.SourceObjects = append(request.SourceObjects, &storage.ComposeRequestSourceObjects{Name: source})
	}
	return u.objects.Compose(u.name, key, request).Context(ctx)
}

func (u *upload) Release(ctx context.Context, _ bool) {
	var deletes errgroup.Group
	deletes.SetLimit(maxDeletes)
	for key := range u.pieces.Range {
		deletes.Go(func() error { return u.Delete(ctx, key.(string)) })
	}
	_ = deletes.Wait()
}
