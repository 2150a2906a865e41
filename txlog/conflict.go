package txlog

import (
	"bytes"
	"context"
	"slices"

	"github.com/siltlake/silt/txlog/store"
)

// conflict returns the reason, if any, why tx cannot follow a commit that it did
// not see, on a table that had the given definition. It checks in Spark's order.
func (tx *Transaction) conflict(ctx context.Context, winner *Commit, table *definition) error {
	before := table.protocol
	if p := winner.Protocol; p != nil {
		if tx.Protocol != nil || dropped(before, *p) != "" || p.checkWrite() != nil ||
			p.Supports("columnMapping") != before.Supports("columnMapping") {
			return winner.Conflict(ProtocolChanged, "")
		}
	}
	// A transaction that leaves the metadata alone has handed out no identity values.
	if winner.Metadata != nil && (tx.Metadata != nil || !table.differsInCounters(*winner.Metadata)) {
		return winner.Conflict(MetadataChanged, "")
	}
	if tx.Metadata != nil && winner.Reclusters() { // perhaps by a column that tx drops
		return winner.Conflict(ConcurrentDomain, domainClustering)
	}
	for _, ours := range tx.txns() {
		if slices.ContainsFunc(winner.Txns, func(t Txn) bool { return t.AppID == ours.AppID }) {
			return winner.Conflict(ConcurrentTransaction, ours.AppID)
		}
	}
	for _, ours := range tx.Domains {
		if slices.ContainsFunc(winner.Domains, func(d DomainMetadata) bool { return d.Domain == ours.Domain }) {
			return winner.Conflict(ConcurrentDomain, ours.Domain)
		}
	}
	if tx.Rebase != nil {
		if err := tx.Rebase(ctx, winner, tx); err != nil {
			return err
		}
	}
	if len(tx.Removes) == 0 || len(winner.Removes) == 0 {
		return nil
	}
	// Two vectors on one file collide, unless Rebase has moved on to the winner's.
	gone, added := map[string]bool{}, map[string]bool{}
	for i := range winner.Removes {
		gone[store.Unescape(winner.Removes[i].Path)] = true
	}
	for i := range winner.Adds {
		added[fileKey(winner.Adds[i].Path, winner.Adds[i].DeletionVector)] = true
	}
	for i := range tx.Removes {
		if r := &tx.Removes[i]; gone[store.Unescape(r.Path)] && !added[fileKey(r.Path, r.DeletionVector)] {
			return winner.Conflict(ConcurrentDeleteDelete, r.Path)
		}
	}
	return nil
}

// differsInCounters reports whether other metadata is that of d, but for how far its identity
// columns have got.
func (d *definition) differsInCounters(other Metadata) bool {
	if len(d.rules.Identities) == 0 {
		return false
	}
	var texts [2][]byte
	for i, m := range []Metadata{d.metadata, other} {
		schema, err := ParseSchema(m.SchemaString)
		if err != nil {
			return false
		}
		for _, f := range schema.Fields {
			delete(f.Metadata, keyIdentityLast)
		}
		m.SchemaString = ""
		if texts[i], err = marshal([]any{m, schema}); err != nil {
			return false
		}
	}
	return bytes.Equal(texts[0], texts[1])
}
