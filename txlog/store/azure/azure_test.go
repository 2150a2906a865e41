package azure

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
)

// It makes no request.
func TestASettingGoesOnlyToItsAccount(t *testing.T) {
	const host, url = "c@one.dfs.core.windows.net", "https://one.blob.core.windows.net"
	for _, c := range []struct{ host, settings, want string }{
		{"c", "ACCOUNT=one KEY=a2V5", url},
		{"c", "ACCOUNT_NAME=one SAS_TOKEN=?sig=s", url + "?sig=s"},
		{"c", "CONNECTION_STRING=AccountName=one;SharedAccessSignature=sig=s", url + "/?sig=s"},
		{host, "CONNECTION_STRING=AccountName=one;SharedAccessSignature=sig=s", url + "/?sig=s"},
		{host, "CONNECTION_STRING=AccountName=two;SharedAccessSignature=sig=s", url},
		{host, "ACCOUNT=two SAS_TOKEN=sig=s", url},
		{host, "SERVICE_ENDPOINT=http://127.0.0.1/one KEY=a2V5", "http://127.0.0.1/one"},
		{"c@one.blob.core.chinacloudapi.cn", "KEY=a2V5", "https://one.blob.core.chinacloudapi.cn"},
	} {
		t.Run(c.settings, func(t *testing.T) {
			for _, variable := range os.Environ() {
				if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AZURE_STORAGE_") {
					t.Setenv(name, "")
				}
			}
			t.Setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
			for setting := range strings.FieldsSeq(c.settings) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv("AZURE_STORAGE_"+name, value)
			}
			at, err := parseHost(c.host)
			if err != nil {
				t.Fatal(err)
			}
			if client, err := newClient(at); err != nil {
				t.Error(err)
			} else if client.URL() != c.want {
				t.Errorf("%s is at %s, want %s", c.host, client.URL(), c.want)
			}
		})
	}
}

func TestAFolderOfAHierarchicalNamespaceIsNoFile(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("comp"):
			fmt.Fprint(w, `<EnumerationResults><Blobs>
				<Blob><Name>t/a</Name><Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob>
				<BlobPrefix><Name>t/a/</Name></BlobPrefix>
				<Blob><Name Encoded="true">t/b%01</Name></Blob>
			</Blobs></EnumerationResults>`)
		case r.Method == http.MethodHead:
			w.Header().Set("X-Ms-Meta-Hdi_isfolder", "true")
		default:
			w.Header().Set("X-Ms-Error-Code", "InvalidRange")
			w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
		}
	}))
	defer server.Close()
	client, err := service.NewClientWithNoCredential(server.URL+"/one", nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Opener(client)(t.Context(), "abfss://c@two.dfs.core.windows.net/t"); err == nil {
		t.Error("the client served another account")
	}
	s, err := Opener(client)(t.Context(), "abfss://c@one.dfs.core.windows.net/t")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for info, err := range s.List(t.Context(), "", "") {
		if names = append(names, info.Name); err != nil {
			t.Fatal(err)
		}
	}
	_, openErr := s.Open(t.Context(), "a")
	_, statErr := s.Stat(t.Context(), "a")
	if !slices.Equal(names, []string{"a/", "b\x01"}) || !errors.Is(openErr, fs.ErrNotExist) || !errors.Is(statErr, fs.ErrNotExist) {
		t.Errorf("listed %q; Open: %v; Stat: %v", names, openErr, statErr)
	}
}
