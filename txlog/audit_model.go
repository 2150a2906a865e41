package txlog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A logModel is the plainest possible replay. Its comparisons take it for the truth, and return
// the first thing in which a shortcut differs, or "".
type logModel struct {
	state
	version int64
	files   map[string]*Add // by fileKey

	// A partial model is of a range of commits, and so keeps what they took away: a file as nil,
	// and a domain as removedDomain.
	partial bool

	forgetful bool // app versions may have expired
}

const removedDomain = "\x00removed"

func newLogModel(version int64) *logModel {
	return &logModel{version: version, files: map[string]*Add{}}
}

func (m *logModel) apply(version int64, c *chunk) {
	m.version = version
	m.state.apply(c)
	m.forgetful = m.forgetful || c.Metadata != nil && c.Metadata.Configuration[propTxnRetention] != ""
	for _, d := range c.Domains {
		if d.Removed && m.partial {
			m.domains[d.Domain] = removedDomain
		}
	}
	for _, r := range c.Removes {
		if key := fileKey(r.Path, r.DeletionVector); m.partial {
			m.files[key] = nil
		} else {
			delete(m.files, key)
		}
	}
	for i := range c.Adds {
		m.files[fileKey(c.Adds[i].Path, c.Adds[i].DeletionVector)] = &c.Adds[i]
	}
}

func (m *logModel) stateDiffers(other *logModel) string {
	switch {
	case !sameBy(m.protocol, other.protocol, sameProtocol):
		return "its protocol is not that of the commits"
	case !sameBy(m.metadata, other.metadata, sameMetadata):
		return "its schema or properties are not those of the commits"
	}
	if name, ok := firstDifference(m.domains, other.domains, func(a, b string, both bool) bool { return both && a == b }); ok {
		return fmt.Sprintf("its domain %s is not that of the commits", name)
	}
	sameTxn := func(a, b Txn, both bool) bool { return both && a.Version == b.Version || !both && m.forgetful }
	if id, ok := firstDifference(m.txns, other.txns, sameTxn); ok {
		return fmt.Sprintf("its version of the app %s is not that of the commits", id)
	}
	return ""
}

func (m *logModel) filesDiffer(other *logModel) string {
	key, ok := firstDifference(m.files, other.files, func(a, b *Add, both bool) bool { return both && sameBy(a, b, sameAdd) })
	name, _, _ := strings.Cut(key, "\x00")
	switch want, got := m.files[key], other.files[key]; {
	case !ok:
		return ""
	case want != nil && got == nil:
		return fmt.Sprintf("it lacks the file %s, which the commits add", name)
	case want == nil && got != nil:
		return fmt.Sprintf("it has the file %s, which the commits do not leave in the table", name)
	}
	return fmt.Sprintf("it does not say of the file %s what the commits say", name)
}

func (m *logModel) checksumDiffers(sum *checksum) string {
	want := totals{files: int64(len(m.files))}
	for _, add := range m.files {
		want.bytes += add.Size
	}
	if got := sum.totals(); *got != want {
		return fmt.Sprintf("it counts %d files of %d bytes, but the log has %d of %d", got.files, got.bytes, want.files, want.bytes)
	}
	// What a checksum leaves out, it says nothing of.
	other := newLogModel(m.version)
	other.state.apply(&chunk{Actions: sum.actions()})
	other.protocol, other.metadata = cmp.Or(other.protocol, m.protocol), cmp.Or(other.metadata, m.metadata)
	if sum.SetTransactions == nil {
		other.txns = m.txns
	}
	if sum.DomainMetadata == nil {
		other.domains = m.domains
	}
	return m.stateDiffers(other)
}

// firstDifference returns the least key of either map for which same is false.
func firstDifference[V any](a, b map[string]V, same func(a, b V, both bool) bool) (first string, found bool) {
	for _, side := range []map[string]V{a, b} {
		for key := range side {
			x, inA := a[key]
			y, inB := b[key]
			if (!found || key < first) && !same(x, y, inA && inB) {
				first, found = key, true
			}
		}
	}
	return first, found
}

func sameBy[T any](a, b *T, same func(a, b T) bool) bool {
	return a == b || a != nil && b != nil && same(*a, *b)
}

func sameNumber(a, b int64) bool { return a == b }

func sameProtocol(a, b Protocol) bool {
	features := func(p Protocol) []string { return slices.Sorted(slices.Values(p.Features())) }
	return a.MinReaderVersion == b.MinReaderVersion && a.MinWriterVersion == b.MinWriterVersion && slices.Equal(features(a), features(b))
}

func sameMetadata(a, b Metadata) bool {
	if a.ID != b.ID || !slices.Equal(a.PartitionColumns, b.PartitionColumns) || !maps.Equal(a.Configuration, b.Configuration) {
		return false
	}
	var x, y any // an engine may spell the schema anew
	return a.SchemaString == b.SchemaString ||
		json.Unmarshal([]byte(a.SchemaString), &x) == nil && json.Unmarshal([]byte(b.SchemaString), &y) == nil && reflect.DeepEqual(x, y)
}

// sameAdd allows for a checkpoint that leaves out statistics, or holds them in another form.
func sameAdd(a, b Add) bool {
	rowsA, knownA := a.NumRecords()
	rowsB, knownB := b.NumRecords()
	_, moved := firstDifference(a.PartitionValues, b.PartitionValues, func(x, y *string, _ bool) bool {
		return *cmp.Or(x, new("")) == *cmp.Or(y, new(""))
	})
	return a.Size == b.Size && !moved && (rowsA == rowsB || !knownA || !knownB) &&
		sameBy(a.BaseRowID, b.BaseRowID, sameNumber) && sameBy(a.DefaultRowCommitVersion, b.DefaultRowCommitVersion, sameNumber) &&
		sameBy(a.DeletionVector, b.DeletionVector, func(x, y DeletionVector) bool {
			return x.Cardinality == y.Cardinality && x.SizeInBytes == y.SizeInBytes
		})
}
