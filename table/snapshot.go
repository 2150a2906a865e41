package table

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/txlog"
)

// A Snapshot is a table at one version.
type Snapshot struct {
	table *Table
	log   *txlog.Snapshot
	tx    *Tx // whose view it is, if any
}

// A SnapshotOption chooses a version other than the latest.
type SnapshotOption func(context.Context, *txlog.Log) (*txlog.Snapshot, error)

// AtVersion chooses a version by its number.
func AtVersion(version int64) SnapshotOption {
	return func(ctx context.Context, log *txlog.Log) (*txlog.Snapshot, error) { return log.At(ctx, version) }
}

// AtTime chooses the last version committed at or before t. A time outside the
// table's history is an error, since a later commit could change the answer.
func AtTime(t time.Time) SnapshotOption {
	return func(ctx context.Context, log *txlog.Log) (*txlog.Snapshot, error) {
		version, err := log.VersionAt(ctx, t)
		if err != nil {
			return nil, err
		}
		return log.At(ctx, version)
	}
}

// LastSeen chooses the latest version that the handle has seen, as when it was opened, without
// looking for a newer one. That spares a round trip to an object store.
func LastSeen() SnapshotOption {
	return func(ctx context.Context, log *txlog.Log) (*txlog.Snapshot, error) { return log.LastSeen(ctx) }
}

// Snapshot returns the latest version of the table, or the one that an option
// chooses.
func (t *Table) Snapshot(ctx context.Context, opts ...SnapshotOption) (*Snapshot, error) {
	var (
		snap *txlog.Snapshot
		err  error
	)
	switch len(opts) {
	case 0:
		snap, err = t.log.Latest(ctx)
	case 1:
		snap, err = opts[0](ctx, t.log)
	default:
		err = errors.New("a snapshot has one version: give one of AtVersion, AtTime and LastSeen")
	}
	if err != nil {
		return nil, err
	}
	return &Snapshot{table: t, log: snap}, nil
}

// Version returns the snapshot's version.
func (s *Snapshot) Version() int64 { return s.log.Version() }

// Log returns the version as the log has it, for packages that build on this one.
func (s *Snapshot) Log() *txlog.Snapshot { return s.log }

// Table returns the table that it is a version of.
func (s *Snapshot) Table() *Table { return s.table }

// Schema returns the table's columns.
func (s *Snapshot) Schema() *arrow.Schema {
	schema, _ := s.log.ArrowSchemas()
	return schema
}

// AppVersion returns the last version committed under an app id; see the
// [AppVersion] option.
func (s *Snapshot) AppVersion(id string) (version int64, ok bool) { return s.log.AppVersion(id) }

// Rules returns the table's constraints, defaults, and generated and identity columns.
func (s *Snapshot) Rules() Rules { return cloneRules(s.log.Rules()) }

// Domain returns what [SetDomain] has committed under a name.
func (s *Snapshot) Domain(name string) (configuration string, ok bool) { return s.log.Domain(name) }

// note tells the snapshot's transaction, if it has one, of a scan.
func (s *Snapshot) note(scan layout.ScanConfig) error {
	if s.tx == nil {
		return nil
	}
	return s.tx.note(&read{snap: s.log, filter: scan.Filter, partition: scan.Partition})
}

// Detail describes a snapshot.
type Detail struct {
	Location, ID      string
	Name, Description string
	Version           int64
	CreatedAt         time.Time // zero if the log does not say
	LastModified      time.Time
	PartitionColumns  []string
	ClusteringColumns []string
	Properties        map[string]string

	MinReaderVersion, MinWriterVersion int
	Features                           []string

	NumFiles    int64
	NumRows     int64 // -1 if a file has no statistics and is missing
	SizeInBytes int64
}

// Describe returns the table's settings and size. It opens only those data
// files that have no statistics.
func (s *Snapshot) Describe(ctx context.Context) (Detail, error) {
	if err := s.note(layout.ScanConfig{}); err != nil {
		return Detail{}, err
	}
	m, p := s.log.Metadata(), s.log.Protocol()
	d := Detail{
		Location: s.table.Location(), ID: m.ID, Name: m.Name, Description: m.Description, Version: s.Version(),
		PartitionColumns: slices.Clone(m.PartitionColumns), Properties: maps.Clone(m.Configuration),
		MinReaderVersion: p.MinReaderVersion, MinWriterVersion: p.MinWriterVersion, Features: p.Features(),
	}
	if m.CreatedTime != 0 {
		d.CreatedAt = time.UnixMilli(m.CreatedTime).UTC()
	}
	order, err := layout.OrderOf(s.log)
	if err == nil && order.Columns != nil {
		d.ClusteringColumns = order.Names()
	}
	if d.LastModified, err = s.log.Timestamp(ctx); err != nil && s.Version() >= 0 {
		return Detail{}, err
	}
	for files, err := range s.log.Files(ctx) {
		if err != nil {
			return Detail{}, err
		}
		for i := range files.Len() {
			d.NumFiles++
			d.SizeInBytes += files.Size(i)
			if d.NumRows < 0 {
				continue
			}
			switch n, err := layout.CountRows(ctx, s.table.log.Store(), files, i); {
			case errors.Is(err, fs.ErrNotExist):
				d.NumRows = -1
			case err != nil:
				return Detail{}, err
			default:
				d.NumRows += n
			}
		}
	}
	return d, nil
}
