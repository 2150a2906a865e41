// Package azure keeps tables in Azure Blob Storage and Data Lake Storage Gen2. Importing it
// makes [store.Open] serve abfss://container@account.dfs.core.windows.net/folder, the same
// with abfs, and az://container/folder:
//
//	import _ "github.com/siltlake/silt/txlog/store/azure"
//
// It takes the first of AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_KEY,
// AZURE_STORAGE_SAS_TOKEN and the SDK's default credential chain that fits the account.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/siltlake/silt/txlog/store"
	"github.com/siltlake/silt/txlog/store/object"
)

func init() {
	open := object.Opener(connect, "AZURE_")
	for _, scheme := range []string{"az", "abfs", "abfss"} {
		store.Register(scheme, open)
	}
}

// Opener returns an opener that uses the caller's client. Call it for one store, or pass
// it to [store.Register]. It refuses a location in another account than the client's.
func Opener(client *service.Client) store.Opener {
	return object.Opener(func(_ context.Context, host string) (object.Bucket, error) {
		at, err := parseHost(host)
		if err != nil {
			return nil, err
		}
		if !at.isServedBy(client) {
			return nil, fmt.Errorf("the client is not for the account %s: give one that is", at.account)
		}
		return bucket{client.NewContainerClient(at.container)}, nil
	})
}

// An address is what the host of a location says. Only the container is sure to be set.
type address struct{ container, account, domain string }

// hostPattern admits only Azure's own domains: a table's log may name any host, and the
// credentials go to it.
var hostPattern = regexp.MustCompile(`^([^@]+)(?:@([a-z0-9]+)\.(?:dfs|blob)\.(core\.(?:windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)))?$`)

func parseHost(host string) (address, error) {
	m := hostPattern.FindStringSubmatch(host)
	if m == nil {
		return address{}, errors.New("the host is not a container in Azure: write abfss://container@account.dfs.core.windows.net/folder or az://container/folder")
	}
	return address{m[1], m[2], m[3]}, nil
}

// isServedBy looks for the account at the start of the client's host or, as emulators have it, of its path.
func (a address) isServedBy(client *service.Client) bool {
	url, _, _ := strings.Cut(client.URL(), "?")
	return a.account == "" || strings.Contains(url, "://"+a.account+".") || strings.HasSuffix(strings.TrimSuffix(url, "/"), "/"+a.account)
}

func connect(_ context.Context, host string) (object.Bucket, error) {
	at, err := parseHost(host)
	if err != nil {
		return nil, err
	}
	client, err := newClient(at)
	if err != nil {
		return nil, err
	}
	return bucket{client.NewContainerClient(at.container)}, nil
}

func newClient(at address) (*service.Client, error) {
	transport := new(http.Transport)
	object.Tune(transport)
	options := &service.ClientOptions{ClientOptions: policy.ClientOptions{
		Transport: &http.Client{Transport: transport},
		Retry:     policy.RetryOptions{MaxRetries: object.Tries - 1, RetryDelay: object.Backoff(0) / 2},
	}}
	if text := setting("CONNECTION_STRING"); text != "" {
		client, err := service.NewClientFromConnectionString(text, options)
		if err != nil {
			return nil, fmt.Errorf("AZURE_STORAGE_CONNECTION_STRING is not usable: %w", err)
		}
		if at.isServedBy(client) {
			return client, nil
		}
	}

	// The other settings go by the names that the az command and delta-rs have for them.
	named := setting("ACCOUNT", "ACCOUNT_NAME")
	account := cmp.Or(at.account, named)
	if account == "" {
		return nil, errors.New("no storage account is named: set AZURE_STORAGE_ACCOUNT, or write abfss://container@account.dfs.core.windows.net/folder")
	}
	url := "https://" + account + ".blob." + cmp.Or(at.domain, "core.windows.net")
	if named == "" || named == account {
		url = cmp.Or(setting("SERVICE_ENDPOINT", "ENDPOINT"), url)
		if key := setting("KEY", "ACCOUNT_KEY"); key != "" {
			credential, err := service.NewSharedKeyCredential(account, key)
			if err != nil {
				return nil, fmt.Errorf("AZURE_STORAGE_KEY is not usable: %w", err)
			}
			return service.NewClientWithSharedKeyCredential(url, credential, options)
		}
		if token := setting("SAS_TOKEN", "SAS_KEY"); token != "" {
			return service.NewClientWithNoCredential(url+"?"+strings.TrimPrefix(token, "?"), options)
		}
	}
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	return service.NewClient(url, credential, options)
}

// setting returns the first AZURE_STORAGE_ variable of these names that is set.
func setting(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, os.Getenv("AZURE_STORAGE_"+name))
	}
	return value
}
