package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A cloudServer speaks enough of S3, Cloud Storage and Azure for small tables in the bucket "b".
type cloudServer struct {
	*httptest.Server
	scheme string

	mu            sync.Mutex
	objects       map[string][]byte
	unconditional bool
	// fault, if set, sees each request first, and reports whether it has dealt with it.
	fault func(w http.ResponseWriter, r cloudRequest) bool
}

type cloudRequest struct {
	*http.Request
	key            string // empty for a listing
	body           []byte
	puts, ifAbsent bool
}

const cloudSecret = "c2VjcmV0c2VjcmV0"

// onEachCloud runs a test for each SDK, with the environment set to a server of its own.
func onEachCloud(t *testing.T, test func(t *testing.T, s *cloudServer, location string)) {
	for _, scheme := range []string{"s3", "gs", "az"} {
		t.Run(scheme, func(t *testing.T) { test(t, startCloud(t, scheme), scheme+"://b/t") })
	}
}

func startCloud(t *testing.T, scheme string) *cloudServer {
	s := &cloudServer{scheme: scheme, objects: map[string][]byte{}}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AZURE_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": s.URL, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": cloudSecret,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"STORAGE_EMULATOR_HOST":           s.URL,
		"AZURE_STORAGE_CONNECTION_STRING": "BlobEndpoint=" + s.URL + ";SharedAccessSignature=sv=1&sig=" + cloudSecret,
		// A port may come again, and with it the client and its probe.
		"AWS_TEST": t.Name(), "GOOGLE_TEST": t.Name(), "AZURE_TEST": t.Name(),
	} {
		t.Setenv(name, value)
	}
	return s
}

// locked runs f between requests.
func (s *cloudServer) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *cloudServer) setFault(fault func(http.ResponseWriter, cloudRequest) bool) {
	s.locked(func() { s.fault = fault })
}

func (s *cloudServer) keys(suffix string) (keys []string) {
	s.locked(func() { keys = slices.Sorted(maps.Keys(s.objects)) })
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasSuffix(key, suffix) })
}

func (s *cloudServer) ServeHTTP(w http.ResponseWriter, plain *http.Request) {
	r := s.parse(plain)
	s.locked(func() {
		if s.fault == nil || !s.fault(w, r) {
			s.answer(w, r)
		}
	})
}

func (s *cloudServer) parse(plain *http.Request) cloudRequest {
	r := cloudRequest{Request: plain, puts: plain.Method == http.MethodPut || plain.Method == http.MethodPost}
	r.ifAbsent = r.Header.Get("If-None-Match") == "*" || r.URL.Query().Get("ifGenerationMatch") == "0"
	r.key = strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/storage/v1/b/b/o"), "/b"), "/")
	var body io.Reader = r.Body
	if _, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); params["boundary"] != "" {
		parts := multipart.NewReader(r.Body, params["boundary"])
		var object struct{ Name string }
		if part, err := parts.NextPart(); err == nil && json.NewDecoder(part).Decode(&object) == nil {
			if part, err = parts.NextPart(); err == nil {
				r.key, body = object.Name, part
			}
		}
	}
	r.body, _ = io.ReadAll(body)
	return r
}

// refuse answers with an error, whose code is the first for S3 and the second for Azure.
func (s *cloudServer) refuse(w http.ResponseWriter, status int, s3, azure string) bool {
	w.Header().Set("X-Ms-Error-Code", azure)
	w.WriteHeader(status)
	if s.scheme == "gs" {
		fmt.Fprintf(w, `{"error": {"code": %d, "message": %q}}`, status, s3)
	} else {
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", s3)
	}
	return true
}

func (s *cloudServer) answer(w http.ResponseWriter, r cloudRequest) {
	data, exists := s.objects[r.key]
	status := func(others, azure int) int { return map[bool]int{false: others, true: azure}[s.scheme == "az"] }
	switch {
	case r.key == "":
		s.list(w, r.URL.Query().Get("prefix"))
	case r.puts && r.ifAbsent && exists && !s.unconditional:
		s.refuse(w, status(http.StatusPreconditionFailed, http.StatusConflict), "PreconditionFailed", "BlobAlreadyExists")
	case r.puts:
		s.objects[r.key] = r.body
		if w.WriteHeader(status(http.StatusOK, http.StatusCreated)); s.scheme == "gs" {
			fmt.Fprint(w, "{}")
		}
	case !exists:
		s.refuse(w, http.StatusNotFound, "NoSuchKey", "BlobNotFound")
	case r.Method == http.MethodDelete:
		delete(s.objects, r.key)
		w.WriteHeader(status(http.StatusNoContent, http.StatusAccepted))
	case r.URL.Query().Get("alt") == "json":
		fmt.Fprintf(w, `{"size": "%d", "updated": %q}`, len(data), time.Now().Format(time.RFC3339))
	default:
		if span := r.Header.Get("X-Ms-Range"); span != "" {
			r.Header.Set("Range", span)
		}
		w.Header().Set("ETag", `"1"`)
		w.Header().Set("X-Goog-Generation", "1")
		http.ServeContent(w, r.Request, "", time.Now(), bytes.NewReader(data))
	}
}

// list ignores the start key, as a server may, and shows no folders.
func (s *cloudServer) list(w io.Writer, prefix string) {
	format := map[string]struct{ page, entry, comma, time string }{
		"s3": {"<ListBucketResult>%s</ListBucketResult>", "<Contents><Key>%s</Key><Size>%d</Size><LastModified>%s</LastModified></Contents>", "", time.RFC3339},
		"gs": {`{"items": [%s]}`, `{"name": "%s", "size": "%d", "updated": "%s"}`, ",", time.RFC3339},
		"az": {"<EnumerationResults><Blobs>%s</Blobs></EnumerationResults>", "<Blob><Name>%s</Name><Properties><Content-Length>%d</Content-Length><Last-Modified>%s</Last-Modified></Properties></Blob>", "", http.TimeFormat},
	}[s.scheme]
	var entries []string
	for key, data := range s.objects {
		if name, ok := strings.CutPrefix(key, prefix); ok && !strings.Contains(name, "/") {
			entries = append(entries, fmt.Sprintf(format.entry, html.EscapeString(key), len(data), time.Now().UTC().Format(format.time)))
		}
	}
	fmt.Fprintf(w, format.page, strings.Join(entries, format.comma))
}
