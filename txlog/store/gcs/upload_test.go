package gcs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"google.golang.org/api/storage/v1"
)

func TestComposeKeepsOrderAndConditionAndLeavesNoPiece(t *testing.T) {
	var mu sync.Mutex
	objects := map[string]string{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		key := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/storage/v1/b/b/o/"), "/compose")
		var request storage.ComposeRequest
		switch {
		case r.Method == http.MethodDelete:
			delete(objects, key)
		case json.NewDecoder(r.Body).Decode(&request) != nil, len(request.SourceObjects) > 32:
			w.WriteHeader(http.StatusBadRequest)
		case objects[key] != "" && r.URL.Query().Get("ifGenerationMatch") == "0":
			w.WriteHeader(http.StatusPreconditionFailed)
		default:
			objects[key] = ""
			for _, source := range request.SourceObjects {
				objects[key] += objects[source.Name]
			}
			fmt.Fprint(w, "{}")
		}
	}))
	defer server.Close()
	t.Setenv("STORAGE_EMULATOR_HOST", server.Listener.Addr().String())
	b, err := connect(t.Context(), "b")
	if err != nil {
		t.Fatal(err)
	}

	var whole strings.Builder
	compose := func(parts int) error {
		u := &upload{bucket: b.(*bucket), key: "t/f", id: "ID"}
		defer u.Release(t.Context(), true)
		mu.Lock()
		for i := range parts {
			objects[u.piece(0, i+1)] = fmt.Sprint(i, ",")
		}
		mu.Unlock()
		return u.Complete(t.Context(), parts)
	}
	const parts = 32*32 + 1
	for i := range parts {
		fmt.Fprint(&whole, i, ",")
	}
	first, second := compose(parts), compose(2)
	mu.Lock()
	defer mu.Unlock()
	if first != nil || !errors.Is(second, fs.ErrExist) || !maps.Equal(objects, map[string]string{"t/f": whole.String()}) {
		t.Errorf("got %v, then %v, and %d objects", first, second, len(objects))
	}
}
