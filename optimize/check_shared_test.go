package optimize_test

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

// Each of these was confirmed by other means. Those with missing files come as logs alone.
var damagedPublicTables = map[string]txlog.ProblemKind{
	"cdc_ict_table":           txlog.BrokenRule,       // a timestamp that falls
	"crc-full":                txlog.BadChecksum,      // counts files that the commit lacks
	"deltalog-getChanges":     optimize.BadChangeFile, // named, but never written
	"issue_1374":              optimize.BadStatistics, // a minimum above the first row
	"parsed-stats":            optimize.BadStatistics, // of a column that the files lack
	"versions-not-contiguous": txlog.MissingCommit,

	"deltalog-state-reconstruction-from-checkpoint-missing-metadata": txlog.BadCheckpoint,
	"deltalog-state-reconstruction-from-checkpoint-missing-protocol": txlog.BadCheckpoint,
	"deltalog-state-reconstruction-without-metadata":                 txlog.BadCommit,
	"deltalog-state-reconstruction-without-protocol":                 txlog.BadCommit,

	"app-txn-with-last-updated":  optimize.MissingFile,
	"checkpoint":                 optimize.MissingFile,
	"checkpoint_with_partitions": optimize.MissingFile,
	"checkpoints":                optimize.MissingFile,
	"checkpoints_vacuumed":       optimize.MissingFile,
	"delete-re-add-same-file-different-transactions": optimize.MissingFile,
	"latest_not_checkpointed":                        optimize.MissingFile,
	"log-replay-special-characters-b":                optimize.MissingFile,
	"spark-variant-stable-feature-checkpoint":        optimize.MissingFile,
	"table-with-domain-metadata":                     optimize.MissingFile,
	"with_checkpoint_no_last_checkpoint":             optimize.MissingFile,
}

func TestCheckFindsOnlyRealDamageInPublicTables(t *testing.T) {
	archive, err := os.Open("../../shared/data/tables.tar.gz")
	if err != nil {
		t.Skip("the public tables are not here")
	}
	defer archive.Close()
	const root = "memory://public-tables"
	st, names := must(store.Open(t.Context(), root)), map[string]bool{}
	files := tar.NewReader(must(gzip.NewReader(archive)))
	for header, err := files.Next(); !errors.Is(err, io.EOF); header, err = files.Next() {
		if must(header, err).Typeflag == tar.TypeReg {
			must(0, st.Put(t.Context(), path.Clean(header.Name), must(io.ReadAll(files))))
			name, _, _ := strings.Cut(path.Clean(header.Name), "/")
			names[name] = true
		}
	}
	damaged, checked := map[string]txlog.ProblemKind{}, 0
	for name := range names {
		res, err := optimize.Check(t.Context(), root+"/"+name+"/table", optimize.CheckOptions{Deep: true})
		if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, txlog.ErrNotFound) {
			continue
		}
		if checked++; must(res, err).Err() != nil {
			damaged[name] = res.Problems[0].Kind
		}
	}
	equal(t, damaged, damagedPublicTables)
	equal(t, len(names)-checked, 6)
}
