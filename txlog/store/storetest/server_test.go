package storetest_test

import (
	"crypto/rand"
	"os"
	"testing"

	"github.com/siltlake/silt/txlog/store"
	_ "github.com/siltlake/silt/txlog/store/azure"
	_ "github.com/siltlake/silt/txlog/store/gcs"
	_ "github.com/siltlake/silt/txlog/store/s3"
	"github.com/siltlake/silt/txlog/store/storetest"
)

func TestServer(t *testing.T) {
	bucket := os.Getenv("SILT_TEST_BUCKET")
	if bucket == "" {
		t.Skip("it needs a server, which .ci/full starts")
	}
	storetest.Run(t, func(t *testing.T) store.Store {
		s, err := store.Open(t.Context(), bucket+"/"+rand.Text())
		if err != nil {
			t.Fatal(err)
		}
		return s
	})
}
