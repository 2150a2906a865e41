package main

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/object"
)

// These tests take package table through each cloud's SDK. They are here since this is the one
// package that links them all anyway.

type cloudRow struct {
	ID int64 `silt:"id"`
}

func appendToCloud(t *testing.T, location string, id int64) error {
	tbl, err := table.OpenOrCreate(t.Context(), location, table.Definition{})
	if err == nil {
		_, err = tbl.Append(t.Context(), table.FromSlice([]cloudRow{{id}}))
	}
	return err
}

func noCloudError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantCloudRows expects one commit and one data file for each id.
func wantCloudRows(t *testing.T, s *cloudServer, location string, want ...int64) {
	t.Helper()
	s.setFault(nil)
	tbl, err := table.Open(t.Context(), location)
	noCloudError(t, err)
	snap, err := tbl.Snapshot(t.Context())
	noCloudError(t, err)
	var got []int64
	for row, err := range table.Rows[cloudRow](t.Context(), snap) {
		noCloudError(t, err)
		got = append(got, row.ID)
	}
	if slices.Sort(got); !slices.Equal(got, want) || len(s.keys(".json")) != len(want) || len(s.keys(".parquet")) != len(want) {
		t.Fatalf("the table has %v, want %v, in %q", got, want, s.keys(""))
	}
}

func (r cloudRequest) commits() bool { return r.puts && strings.HasSuffix(r.key, ".json") }

// loseReply carries a request out, and drops the connection.
func (s *cloudServer) loseReply(r cloudRequest) {
	s.answer(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func TestACloudWriteSurvivesAFaultInEveryFirstTry(t *testing.T) {
	for name, fault := range map[string]func(*cloudServer, http.ResponseWriter, cloudRequest) bool{
		"a lost reply": func(s *cloudServer, _ http.ResponseWriter, r cloudRequest) bool {
			if r.puts {
				s.loseReply(r)
			}
			return false
		},
		"409": func(s *cloudServer, w http.ResponseWriter, r cloudRequest) bool {
			return r.ifAbsent && s.refuse(w, http.StatusConflict, "ConditionalRequestConflict", "OperationInProgress")
		},
		"503": func(s *cloudServer, w http.ResponseWriter, _ cloudRequest) bool {
			return s.refuse(w, http.StatusServiceUnavailable, "SlowDown", "ServerBusy")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachCloud(t, func(t *testing.T, s *cloudServer, location string) {
				tried := map[string]bool{}
				s.setFault(func(w http.ResponseWriter, r cloudRequest) bool {
					first := !tried[r.Method+r.key]
					tried[r.Method+r.key] = true
					return first && fault(s, w, r)
				})
				noCloudError(t, appendToCloud(t, location, 1))
				noCloudError(t, appendToCloud(t, location, 2))
				wantCloudRows(t, s, location, 1, 2)
			})
		})
	}
}

// Had an SDK retried by itself, only the refusal would be seen, and the files deleted.
func TestAnUnknownOutcomeInACloudKeepsTheDataFiles(t *testing.T) {
	onEachCloud(t, func(t *testing.T, s *cloudServer, location string) {
		noCloudError(t, appendToCloud(t, location, 1))
		landed := false
		s.setFault(func(w http.ResponseWriter, r cloudRequest) bool {
			if r.commits() && !landed {
				landed = true
				s.loseReply(r)
			}
			return landed && strings.Contains(r.key, "_delta_log") && s.refuse(w, http.StatusForbidden, "AccessDenied", "AuthenticationFailed")
		})
		if err := appendToCloud(t, location, 2); !errors.Is(err, table.ErrOutcomeUnknown) {
			t.Fatal(err)
		}
		wantCloudRows(t, s, location, 1, 2)
	})
}

func TestARefusedCommitInACloudLeavesNoDataFiles(t *testing.T) {
	onEachCloud(t, func(t *testing.T, s *cloudServer, location string) {
		noCloudError(t, appendToCloud(t, location, 1))
		s.setFault(func(w http.ResponseWriter, r cloudRequest) bool {
			return r.commits() && s.refuse(w, http.StatusForbidden, "AccessDenied", "AuthenticationFailed")
		})
		if err := appendToCloud(t, location, 2); !errors.Is(err, store.ErrNotStored) {
			t.Fatal(err)
		}
		wantCloudRows(t, s, location, 1)
	})
}

func TestACloudThatIgnoresConditionsIsOnlyRead(t *testing.T) {
	onEachCloud(t, func(t *testing.T, honest *cloudServer, location string) {
		noCloudError(t, appendToCloud(t, location, 1))
		s := startCloud(t, honest.scheme)
		s.locked(func() { s.objects, s.unconditional = maps.Clone(honest.objects), true })
		for range 2 {
			if err := appendToCloud(t, location, 2); !errors.Is(err, object.ErrUnconditional) {
				t.Fatal(err)
			}
		}
		wantCloudRows(t, s, location, 1)
	})
}

func TestABrokenBodyIsResumed(t *testing.T) {
	data := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	onEachCloud(t, func(t *testing.T, s *cloudServer, location string) {
		st, err := store.Open(t.Context(), location)
		noCloudError(t, err)
		noCloudError(t, st.Put(t.Context(), "f", data))
		var ranges []string
		s.setFault(func(w http.ResponseWriter, r cloudRequest) bool {
			if ranges = append(ranges, r.Header.Get("Range")+r.Header.Get("X-Ms-Range")); len(ranges)%2 == 0 {
				return false
			}
			whole := httptest.NewRecorder()
			s.answer(whole, r)
			maps.Copy(w.Header(), whole.Header())
			w.WriteHeader(whole.Code)
			_, _ = w.Write(whole.Body.Bytes()[:1000])
			return true
		})
		got, err := store.ReadFile(t.Context(), st, "f")
		s.setFault(nil)
		want := []string{"bytes=0-524287", "bytes=0-524287", "bytes=524288-2097151", "bytes=525288-2097151"}
		if err != nil || !bytes.Equal(got, data) || !slices.Equal(ranges, want) {
			t.Errorf("read %d bytes, %v, by %q", len(got), err, ranges)
		}
	})
}

func TestACloudsFailureNamesItsCauseAndNoSecret(t *testing.T) {
	onEachCloud(t, func(t *testing.T, s *cloudServer, location string) {
		want := func(advice string) {
			t.Helper()
			_, err := table.Open(t.Context(), location)
			if err == nil || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), cloudSecret) || errors.Is(err, table.ErrNotFound) {
				t.Errorf("got %v, want the advice %q", err, advice)
			}
		}
		s.setFault(func(w http.ResponseWriter, _ cloudRequest) bool {
			return s.refuse(w, http.StatusNotFound, "NoSuchBucket", "ContainerNotFound")
		})
		want("check the name of the bucket")
		s.setFault(func(w http.ResponseWriter, _ cloudRequest) bool {
			return s.refuse(w, http.StatusForbidden, "SignatureDoesNotMatch", "AuthenticationFailed")
		})
		want("check the credentials")
		s.Close()
		want("check the endpoint")
	})
}

func TestABucketInAnotherRegionIsFoundOnce(t *testing.T) {
	s, redirects := startCloud(t, "s3"), 0
	s.setFault(func(w http.ResponseWriter, r cloudRequest) bool {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			return false
		}
		redirects++
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		return s.refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "")
	})
	st, err := store.Open(t.Context(), "s3a://b/t")
	noCloudError(t, err)
	noCloudError(t, st.Put(t.Context(), "f", []byte("content")))
	got, err := store.ReadFile(t.Context(), st, "f")
	noCloudError(t, err)
	noCloudError(t, appendToCloud(t, "s3://b/u", 1))
	if wantCloudRows(t, s, "s3://b/u", 1); redirects != 1 || string(got) != "content" {
		t.Errorf("read %q, after %d redirects", got, redirects)
	}
}

func TestACloudOverTLSWithItsOwnAuthority(t *testing.T) {
	secure := httptest.NewUnstartedServer(startCloud(t, "s3"))
	secure.EnableHTTP2, secure.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	secure.StartTLS()
	defer secure.Close()
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	noCloudError(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	t.Setenv("AWS_ENDPOINT_URL", secure.URL)
	if _, err := table.Open(t.Context(), "s3://b/t"); !errors.Is(err, table.ErrNotFound) {
		t.Error(err)
	}
}

func TestCloudLocationsThatAreRefused(t *testing.T) {
	startCloud(t, "az")
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "")
	for location, want := range map[string]string{
		"s3://b--use1-az4--x-s3/t":      "directory bucket",
		"abfss://c@a.dfs.example.com/t": "not a container in Azure",
		"az://c/t":                      "set AZURE_STORAGE_ACCOUNT",
	} {
		if _, err := store.Open(t.Context(), location); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", location, err)
		}
	}
}

func TestTheLibraryImportsNoCloudSDK(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../table", "../../cdf", "../../optimize", "../../txlog/store/object").Output()
	noCloudError(t, err)
	for _, sdk := range []string{"github.com/aws/", "github.com/Azure/", "google.golang.org/api/", "cloud.google.com/"} {
		if strings.Contains(string(out), sdk) {
			t.Errorf("it imports %s", sdk)
		}
	}
}
