package txlog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/siltlake/silt/txlog/store"
)

// maxChecksumActions is the most txn, or domain, actions that a checksum file
// repeats. With more it leaves them out, and readers replay the log.
const maxChecksumActions = 1000

// checksum is a version's .crc file.
type checksum struct {
	TxnID             string           `json:"txnId,omitempty"`
	TableSizeBytes    *int64           `json:"tableSizeBytes"`
	NumFiles          *int64           `json:"numFiles"`
	NumMetadata       int64            `json:"numMetadata"`
	NumProtocol       int64            `json:"numProtocol"`
	InCommitTimestamp int64            `json:"inCommitTimestampOpt,omitempty"`
	SetTransactions   []Txn            `json:"setTransactions,omitzero"`
	DomainMetadata    []DomainMetadata `json:"domainMetadata,omitzero"`
	Metadata          *Metadata        `json:"metadata"`
	Protocol          *Protocol        `json:"protocol"`
}

// findChecksum returns the newest checksum within a segment and its version, or
// nil if that one is unusable.
func (l *Log) findChecksum(ctx context.Context, ls *listing, base *checkpoint, entries []entry, anchor entry) (*checksum, int64) {
	for _, f := range slices.Backward(ls.checksums) {
		if (base == nil || base.version != f.version) && !slices.ContainsFunc(entries, func(e entry) bool { return e.version == f.version }) {
			continue
		}
		var sum checksum
		data, err := l.readFile(ctx, f.Name)
		if err != nil || json.Unmarshal(data, &sum) != nil || sum.NumFiles == nil || sum.TableSizeBytes == nil {
			break
		}
		commit := anchor
		if f.version != anchor.version {
			if commit, err = l.readHead(ctx, commitEntry(f.version)); err != nil {
				break
			}
		}
		if !sum.belongsTo(commit) {
			break
		}
		return &sum, f.version
	}
	return nil, -1
}

func (l *Log) readFile(ctx context.Context, name string) ([]byte, error) {
	f, err := l.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return store.ReadAll(f, name)
}

// belongsTo catches a checksum left over from another commit of its version.
func (c *checksum) belongsTo(commit entry) bool {
	return bytes.Contains(commit.head, []byte(c.TxnID))
}

// complete reports whether the checksum holds the whole state. A list that it
// leaves out is unknown, not empty.
func (c *checksum) complete() bool {
	return c != nil && c.Protocol != nil && c.Protocol.MinReaderVersion > 0 && c.Metadata != nil && c.Metadata.SchemaString != "" &&
		c.SetTransactions != nil && (c.DomainMetadata != nil || !c.Protocol.Supports("domainMetadata"))
}

func (c *checksum) actions() Actions {
	return Actions{Protocol: c.Protocol, Metadata: c.Metadata, Txns: c.SetTransactions, Domains: c.DomainMetadata}
}

func (c *checksum) totals() *totals { return &totals{files: *c.NumFiles, bytes: *c.TableSizeBytes} }

// writeChecksum describes a version just committed, if its totals are known.
func (l *Log) writeChecksum(ctx context.Context, s *Snapshot, info *CommitInfo) error {
	t := cmp.Or(s.counted.Load(), s.totals)
	if t == nil {
		return nil
	}
	sum := checksum{
		TxnID: info.TxnID, InCommitTimestamp: info.InCommitTimestamp,
		TableSizeBytes: &t.bytes, NumFiles: &t.files,
		NumMetadata: 1, NumProtocol: 1, Metadata: s.metadata, Protocol: s.protocol,
	}
	if max(len(s.txns), len(s.domains)) <= maxChecksumActions {
		live := s.liveActions(time.Now())
		sum.SetTransactions, sum.DomainMetadata = live.Txns, live.Domains
	}
	data, err := marshal(sum)
	if err != nil {
		return err
	}
	name, data := checksumName(s.version), append(data, '\n')
	if !l.distant {
		return l.store.Put(ctx, name, data) // only the version's writer does, and this spares a sync
	}
	// Each rival for the next version may write it, and the protocol lets none overwrite it.
	if err := l.store.PutIfAbsent(ctx, name, bytes.NewReader(data)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// totals counts the live files.
type totals struct{ files, bytes int64 }

// countable lists the operations that add only files which are not live, and
// remove only files which are. Others may add a file again, say with new statistics.
var countable = []string{
	"WRITE", "STREAMING UPDATE", "DELETE", "UPDATE", "MERGE", "OPTIMIZE", "TRUNCATE", "REORG", "TRANSACTION", "FSCK", operationRestore,
	"CREATE TABLE", "CREATE TABLE AS SELECT", "REPLACE TABLE", "REPLACE TABLE AS SELECT",
	"CREATE OR REPLACE TABLE", "CREATE OR REPLACE TABLE AS SELECT",
}

// MetricRestatedFiles is the metric by which a commit promises that so many of its adds are of
// files that are live already. If that is all of them, or in a restore those that change no data,
// checksum files keep their totals.
const MetricRestatedFiles = "numRestatedFiles"

// after returns the totals after a commit, or nil if only a replay can tell.
func (t *totals) after(c *chunk) *totals {
	switch {
	case t == nil || c.skipped:
		return nil
	case len(c.Adds)+len(c.Removes) == 0:
		return t
	case c.Info != nil && len(c.Removes) == 0 && c.Info.OperationMetrics[MetricRestatedFiles] == strconv.Itoa(len(c.Adds)):
		return t
	case c.Info != nil && t.files == 0 && (c.Info.Operation == "CLONE" || c.Info.Operation == "CONVERT"):
		// With no file live, none is added again.
	case c.Info == nil || !slices.Contains(countable, c.Info.Operation):
		return nil
	}
	next := totals{files: t.files + int64(len(c.Adds)-len(c.Removes)), bytes: t.bytes}
	for i := range c.Adds {
		if !c.Adds[i].DataChange && c.Info.Operation == operationRestore && c.Info.OperationMetrics[MetricRestatedFiles] != "" {
			next.files--
			continue
		}
		if !c.Adds[i].DataChange && (len(c.Removes) == 0 || c.Info.Operation == "TRANSACTION") {
			return nil
		}
		next.bytes += c.Adds[i].Size
	}
	for i := range c.Removes {
		if c.Removes[i].Size == nil {
			return nil
		}
		next.bytes -= *c.Removes[i].Size
	}
	if next.files < 0 || next.bytes < 0 {
		return nil
	}
	return &next
}
