package table_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/siltlake/silt/internal/arrays/arraytest"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// A damagedTable is a table in memory, with a file of each kind.
type damagedTable struct {
	*testing.T
	location string
	store    store.Store
	names    []string
	want     []string
}

func newDamagedTable(t *testing.T, checkpointPolicy string) *damagedTable {
	f := newFixture(t, "id BIGINT, s STRING, p INT", table.Definition{
		PartitionBy: []string{"p"},
		Properties:  map[string]string{"delta.enableDeletionVectors": "true", "delta.checkpointPolicy": checkpointPolicy},
	})
	var rows []string
	for id := range 40 {
		rows = append(rows, fmt.Sprintf(`{"id": %d, "s": "%c", "p": 1}`, id, 'a'+id%2))
	}
	f.add("[" + strings.Join(rows, ",") + "]")
	must(f.open().Delete(f.ctx, table.SQL("id = 7")))
	log := txlog.New(must(store.Open(f.ctx, f.dir)))
	must(0, log.Checkpoint(f.ctx, must(log.Latest(f.ctx))))
	f.add(`[{"id": 50, "s": "z", "p": 2}]`)

	d := &damagedTable{T: t, location: inMemory()}
	d.store = must(store.Open(f.ctx, d.location))
	must(0, fs.WalkDir(os.DirFS(f.dir), ".", func(name string, e fs.DirEntry, err error) error {
		// As after log cleanup, nothing can stand in for the checkpoint.
		if err != nil || e.IsDir() || strings.Contains(name, "00000000000000000000.") || strings.Contains(name, "00000000000000000001.") {
			return err
		}
		d.names = append(d.names, name)
		return d.store.Put(f.ctx, name, must(fs.ReadFile(os.DirFS(f.dir), name)))
	}))
	d.want = must(d.read())
	equal(t, len(d.want), 40+3)
	return d
}

// read returns all the rows, and then some that skipping finds.
func (d *damagedTable) read() (rows []string, _ error) {
	t, err := table.Open(d.Context(), d.location)
	if err != nil {
		return nil, err
	}
	snap, err := t.Snapshot(d.Context())
	if err != nil {
		return nil, err
	}
	for _, opts := range [][]table.ScanOption{nil, {table.Where("id >= 38")}} {
		batches, err := collect(snap.Scan(d.Context(), opts...))
		if err != nil {
			return nil, err
		}
		rows = append(rows, sorted(arraytest.Rows(batches...))...)
	}
	return rows, nil
}

// damage cuts a file short and flips a bit of it, at places spread over all of it.
func (d *damagedTable) damage(name string, check func(how string, content []byte, rows []string, err error)) {
	const places = 60
	whole := must(store.ReadFile(d.Context(), d.store, name))
	try := func(how string, content []byte) {
		must(0, d.store.Put(d.Context(), name, content))
		rows, err := d.read()
		check(name+" "+how, content, rows, err)
	}
	for i, at := 0, 0; at < len(whole); i, at = i+1, at+len(whole)/places+1 {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1 << (i % 8)
		try(fmt.Sprint("flipped at ", at), flipped)
		if i%4 == 0 {
			try(fmt.Sprint("cut at ", at), whole[:at])
		}
	}
	must(0, d.store.Put(d.Context(), name, whole))
}

func TestADamagedFileGivesTheRightRowsOrAnErrorThatNamesIt(t *testing.T) {
	for policy, kinds := range map[string][]string{
		"classic": {"p=1/", "deletion_vector", ".checkpoint.parquet", "_last_checkpoint"},
		"v2":      {"_sidecars/", ".checkpoint.parquet"},
	} {
		d := newDamagedTable(t, policy)
		for _, kind := range kinds {
			name := d.names[slices.IndexFunc(d.names, func(name string) bool { return strings.Contains(name, kind) })]
			d.damage(name, func(how string, _ []byte, rows []string, err error) {
				if err == nil && !slices.Equal(rows, d.want) {
					t.Errorf("%s: %s", how, arraytest.Diff(rows, d.want))
				} else if err != nil && !strings.Contains(err.Error(), path.Base(name)) {
					t.Errorf("%s: %v", how, err)
				}
			})
		}
	}
}

// JSON has no checksum, so only damage that breaks its syntax is sure to be noticed.
func TestDamagedJSONIsNoticedIfItsSyntaxIsBroken(t *testing.T) {
	d := newDamagedTable(t, "classic")
	for _, name := range []string{"_delta_log/00000000000000000003.json", "_delta_log/00000000000000000003.crc"} {
		d.damage(name, func(how string, content []byte, rows []string, err error) {
			broken := len(content) == 0
			for line := range bytes.Lines(content) {
				// The log's parser lets a string hold a control character.
				broken = broken || !json.Valid(bytes.Map(func(r rune) rune { return max(r, ' ') }, line))
			}
			if broken && (err == nil && !slices.Equal(rows, d.want) || err != nil && !strings.Contains(err.Error(), path.Base(name))) {
				t.Errorf("%s: %d rows and the error %v, from %s", how, len(rows), err, content)
			}
		})
	}
}
