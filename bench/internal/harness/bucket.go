package harness

import (
	"crypto/rand"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// Latency is added to each request of a distant job.
const Latency = 20 * time.Millisecond

// A bucket serves one table's folder on loopback, by as much of S3's protocol as the engines use
// for it. Unlike a real server it takes next to no time from the cores that they run on.
type bucket struct {
	*httptest.Server
	name, dir string
}

const tableKey = "table/"

func newBucket(dir string) *bucket {
	b := &bucket{name: strings.ToLower(rand.Text()), dir: dir}
	b.Server = httptest.NewServer(b)
	return b
}

func (b *bucket) location() string { return "s3://" + b.name + "/" + path.Clean(tableKey) }

func (b *bucket) environment() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + b.URL, "AWS_ALLOW_HTTP=true", "AWS_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=none", "AWS_SECRET_ACCESS_KEY=none", "AWS_EC2_METADATA_DISABLED=true",
	}
}

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(Latency)
	root, err := os.OpenRoot(b.dir)
	if err == nil {
		defer root.Close()
		err = b.serve(w, r, root)
	}
	fail := func(status int, code string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		fail(http.StatusNotFound, "NoSuchKey")
	case errors.Is(err, fs.ErrExist):
		fail(http.StatusPreconditionFailed, "PreconditionFailed")
	case err != nil:
		fail(http.StatusBadRequest, "InvalidRequest")
	}
}

func (b *bucket) serve(w http.ResponseWriter, r *http.Request, root *os.Root) error {
	name, isKey := strings.CutPrefix(r.URL.Path, "/"+b.name+"/"+tableKey)
	switch {
	case path.Clean(r.URL.Path) == "/"+b.name && r.Method == http.MethodGet:
		return list(w, r, root)
	case !isKey:
		return errors.ErrUnsupported
	case r.Method == http.MethodPut:
		return put(w, r, root, name)
	case r.Method == http.MethodDelete:
		_ = root.Remove(name) // S3 does not mind a missing key
		w.WriteHeader(http.StatusNoContent)
		return nil
	case r.Method == http.MethodPost:
		return errors.ErrUnsupported
	}
	f, err := root.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		w.Header().Set("ETag", etag(info))
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", info.ModTime(), f)
	}
	return err
}

func etag(info fs.FileInfo) string {
	return fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size())
}

// put is not atomic, as only one writer runs at a time.
func put(w http.ResponseWriter, r *http.Request, root *os.Root, name string) error {
	flags := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	if r.Header.Get("If-None-Match") == "*" {
		flags |= os.O_EXCL
	}
	f, err := root.OpenFile(name, flags, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(f, r.Body); err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil {
		w.Header().Set("ETag", etag(info))
	}
	return err
}

// list gives the files directly in a folder, a page at a time.
func list(w http.ResponseWriter, r *http.Request, root *os.Root) error {
	const pageSize = 1000
	type object struct {
		Key, ETag    string
		Size         int64
		LastModified time.Time
	}
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		Contents              []object
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
	}
	query := r.URL.Query()
	prefix, after := query.Get("prefix"), max(query.Get("start-after"), query.Get("continuation-token"))
	entries, err := fs.ReadDir(root.FS(), path.Clean(strings.TrimPrefix(prefix, tableKey)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.IsDir() || prefix+e.Name() <= after }) {
		if page.IsTruncated = len(page.Contents) == pageSize; page.IsTruncated {
			page.NextContinuationToken = page.Contents[pageSize-1].Key
			break
		}
		info, err := e.Info()
		if err != nil {
			return err
		}
		page.Contents = append(page.Contents, object{prefix + e.Name(), etag(info), info.Size(), info.ModTime().UTC()})
	}
	return xml.NewEncoder(w).Encode(page)
}
