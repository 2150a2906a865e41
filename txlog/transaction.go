package txlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/siltlake/silt/txlog/store"
)

const (
	engineInfo = "Silt"

	domainRowTracking = "delta.rowTracking"

	tagRowIDsPreserved = "delta.rowTracking.preserved"
)

// Transaction is a change to commit.
type Transaction struct {
	// Operation is Delta's name for the change. Under the names of statements
	// that write rows, such as WRITE, DELETE or OPTIMIZE, Adds must not be live
	// already and Removes must be: checksum files are counted on that promise.
	Operation    string
	Parameters   map[string]string
	Metrics      map[string]string
	UserMetadata string

	// App makes the commit idempotent: it is a replay if the table has this app
	// id at this version or a later one.
	App *Txn

	Protocol *Protocol // both are needed to create a table
	Metadata *Metadata
	Txns     []Txn // recorded as they are
	Domains  []DomainMetadata
	Removes  []Remove
	Adds     []Add
	CDCs     []CDC

	// PreservesRowIDs says that rows which were copied or updated have kept their ids.
	PreservesRowIDs bool

	// Rebase is called, oldest first, with each commit that came between the
	// transaction's snapshot and its own commit. It returns winner.Conflict if
	// that invalidates what the transaction read, and may adapt tx instead. It
	// must not commit to the same Log. Nil means that the transaction read no rows.
	Rebase func(ctx context.Context, winner *Commit, tx *Transaction) error

	// Prepare, if set, is called after Rebase and before each attempt to write the
	// commit. It may complete tx, or refuse to let it commit.
	Prepare func(ctx context.Context, tx *Transaction) error

	forked bool // by [Snapshot.Fork], so Domains may have the source's highest row id
}

// Commit is one version's entry in the log. It must not be modified.
type Commit struct {
	Version int64
	Actions
}

// PreservesRowIDs reports whether the commit says that the rows which it copied or updated have
// kept their ids.
func (c *Commit) PreservesRowIDs() bool {
	return c.Info != nil && c.Info.Tags[tagRowIDsPreserved] == "true"
}

// Conflict returns the error for a transaction that this commit invalidates.
func (c *Commit) Conflict(kind ConflictKind, subject string) error {
	info := cmp.Or(c.Info, &CommitInfo{})
	return &ConflictError{Kind: kind, Subject: subject, Version: c.Version, Operation: info.Operation, Engine: info.EngineInfo}
}

func (tx *Transaction) txns() []Txn {
	if tx.App == nil {
		return slices.Clone(tx.Txns)
	}
	return append([]Txn{*tx.App}, tx.Txns...)
}

// define returns the table's definition after the transaction, if Silt can write it.
func (tx *Transaction) define(base *Snapshot) (*definition, error) {
	if base.def != nil && (base.def.unwritable != nil || tx.Protocol == nil && tx.Metadata == nil) {
		return base.def, base.def.unwritable
	}
	p, m := cmp.Or(tx.Protocol, base.protocol), cmp.Or(tx.Metadata, base.metadata)
	if p == nil || m == nil {
		return nil, errors.New("a new table needs a protocol and metadata: see NewTable")
	}
	d, err := define(*p, *m)
	if err != nil {
		return nil, err
	}
	if base.def != nil {
		if name := dropped(base.def.protocol, *p); name != "" {
			return nil, fmt.Errorf("the new protocol lacks the feature %s, which cannot be dropped", name)
		}
	}
	return d, cmp.Or(d.unwritable, d.checkTrackingNames())
}

// checkTrackingNames refuses a column that data files could not tell from a row tracking column.
func (d *definition) checkTrackingNames() error {
	for _, key := range []string{propRowIDColumn, propRowVersionColumn} {
		name := d.metadata.Configuration[key]
		for i, f := range d.schema.Fields {
			if name != "" && (strings.EqualFold(f.Name, name) || strings.EqualFold(d.physical.Field(i).Name, name)) {
				return fmt.Errorf("the column %s has the name that %s reserves: choose another", f.Name, key)
			}
		}
	}
	return nil
}

// dropped returns a feature that a change of protocol takes away, or "".
func dropped(from, to Protocol) string {
	for _, name := range from.Features() {
		if !to.Supports(name) {
			return name
		}
	}
	return ""
}

// check refuses actions that would break the protocol or the table's rules.
func (tx *Transaction) check(d *definition) error {
	seen := make(map[[2]string]bool, len(tx.Adds)+len(tx.Removes))
	once := func(action, name string) error {
		key := [2]string{action, name}
		switch {
		case name == "" || !utf8.ValidString(name):
			return fmt.Errorf("a %s action needs a name of valid UTF-8, not %q", action, name)
		case seen[key]:
			return fmt.Errorf("a commit can have only one %s action for %s", action, name)
		}
		seen[key] = true
		return nil
	}
	for _, txn := range tx.txns() {
		if err := once("txn", txn.AppID); err != nil {
			return err
		}
	}
	for _, domain := range tx.Domains {
		if !d.protocol.Supports("domainMetadata") {
			return fmt.Errorf("cannot write the domain %s: the table's protocol lacks the feature domainMetadata", domain.Domain)
		}
		if !tx.forked && d.reserves(domain.Domain) {
			return fmt.Errorf("cannot write the domain %s: it is reserved for a table feature", domain.Domain)
		}
		if err := once("domainMetadata", domain.Domain); err != nil {
			return err
		}
	}
	// A restore may bring the property back; it answers to the one that it finds.
	appendOnly := len(tx.Removes) > 0 && d.active("appendOnly") && tx.Operation != operationRestore
	for i := range tx.Removes {
		if appendOnly && tx.Removes[i].DataChange {
			return fmt.Errorf("cannot remove or change rows: %w", ErrAppendOnly)
		}
		if err := once("remove", pathKey(tx.Removes[i].Path)); err != nil {
			return err
		}
	}
	for i := range tx.Adds {
		if err := cmp.Or(once("add", pathKey(tx.Adds[i].Path)), d.checkAdd(&tx.Adds[i])); err != nil {
			return err
		}
	}
	return nil
}

// reserves reports whether a domain is one that callers may not write.
func (d *definition) reserves(domain string) bool {
	return strings.HasPrefix(domain, "delta.") && (domain != domainClustering || !d.protocol.Supports("clustering"))
}

// pathKey spells a path in one way, which is valid UTF-8 if the path is.
func pathKey(path string) string {
	if name := store.Unescape(path); utf8.ValidString(name) {
		return name
	}
	return path
}

func (d *definition) checkAdd(a *Add) error {
	if a.DeletionVector != nil && !d.protocol.Supports("deletionVectors") {
		return fmt.Errorf("file %s has a deletion vector, but the table's protocol lacks the feature deletionVectors", a.Path)
	}
	for _, i := range d.partitions {
		value, ok := a.PartitionValues[d.physical.Field(i).Name]
		if !ok {
			return fmt.Errorf("file %s has no value for the partition column %s", a.Path, d.schema.Fields[i].Name)
		}
		if value != nil && !utf8.ValidString(*value) {
			return fmt.Errorf("partition column %s has the value %q, but the log holds only valid UTF-8", d.schema.Fields[i].Name, *value)
		}
	}
	return nil
}

// actions returns the entry that commits the transaction right after prev.
func (tx *Transaction) actions(ctx context.Context, prev *Snapshot, readVersion int64) (*Actions, error) {
	d, err := tx.define(prev)
	if err != nil {
		return nil, err
	}
	if err := tx.check(d); err != nil {
		return nil, err
	}
	now := time.Now().UnixMilli()
	a := &Actions{
		Protocol: tx.Protocol, Metadata: tx.Metadata, Txns: tx.txns(), Domains: tx.Domains,
		Removes: tx.Removes, Adds: tx.Adds, CDCs: tx.CDCs,
		Info: &CommitInfo{
			Timestamp: now, TxnID: uuid.NewString(), EngineInfo: engineInfo,
			Operation: tx.Operation, OperationParameters: orEmpty(tx.Parameters), OperationMetrics: tx.Metrics,
			UserMetadata: tx.UserMetadata, IsolationLevel: d.metadata.Configuration.IsolationLevel(),
			IsBlindAppend: tx.Rebase == nil && len(tx.Removes) == 0,
		},
	}
	if readVersion >= 0 {
		a.Info.ReadVersion = &readVersion
	}
	for i := range a.Txns {
		a.Txns[i].LastUpdated = cmp.Or(a.Txns[i].LastUpdated, now)
	}
	// The snapshot that follows keeps these two, so they must be its own.
	if a.Protocol != nil || a.Metadata != nil {
		if err := a.detach(); err != nil {
			return nil, err
		}
	}
	if d.active("inCommitTimestamp") {
		if err := a.stamp(ctx, prev); err != nil {
			return nil, err
		}
	}
	if d.protocol.Supports("rowTracking") && !d.metadata.Configuration.flag(propRowTrackingPaused) {
		return a, a.assignRowIDs(prev, tx.PreservesRowIDs)
	}
	return a, nil
}

// detach replaces the protocol and metadata with what a reader of them would get.
func (a *Actions) detach() error {
	data, err := (&Actions{Protocol: a.Protocol, Metadata: a.Metadata}).encode()
	if err != nil {
		return err
	}
	c, err := parseActions(data, stateOnly)
	a.Protocol, a.Metadata = c.Protocol, c.Metadata
	return err
}

// stamp sets the in-commit timestamp, and records where they began if it is here.
func (a *Actions) stamp(ctx context.Context, prev *Snapshot) error {
	a.Info.InCommitTimestamp = a.Info.Timestamp
	if prev.version < 0 {
		return nil
	}
	last, err := prev.Timestamp(ctx)
	if err != nil {
		return err
	}
	a.Info.InCommitTimestamp = max(a.Info.Timestamp, last.UnixMilli()+1)
	if !prev.def.active("inCommitTimestamp") {
		m := *cmp.Or(a.Metadata, prev.metadata)
		m.Configuration = maps.Clone(m.Configuration)
		m.Configuration[propICTVersion] = strconv.FormatInt(prev.version+1, 10)
		m.Configuration[propICTTimestamp] = strconv.FormatInt(a.Info.InCommitTimestamp, 10)
		a.Metadata = &m
	} else if began := prev.metadata.Configuration; a.Metadata != nil && began[propICTVersion] != "" {
		m := *a.Metadata // which lacks them if its transaction turned the timestamps off and on again
		m.Configuration = maps.Clone(m.Configuration)
		m.Configuration[propICTVersion], m.Configuration[propICTTimestamp] = began[propICTVersion], began[propICTTimestamp]
		a.Metadata = &m
	}
	return nil
}

// rowIDMark is the configuration of the row tracking domain.
type rowIDMark struct {
	HighWaterMark int64 `json:"rowIdHighWaterMark"`
}

// assignRowIDs gives each new file its fresh row ids and commit version.
func (a *Actions) assignRowIDs(prev *Snapshot, preserved bool) error {
	domain := rowIDMark{-1}
	isMark := func(d DomainMetadata) bool { return d.Domain == domainRowTracking }
	mark, ok := prev.domains[domainRowTracking]
	if i := slices.IndexFunc(a.Domains, isMark); i >= 0 { // a fork inherits it
		mark, ok = a.Domains[i].Configuration, true
	}
	if ok {
		if err := json.Unmarshal([]byte(mark), &domain); err != nil {
			return fmt.Errorf("invalid domain %s: %w", domainRowTracking, err)
		}
	}
	before := domain.HighWaterMark
	a.Adds = slices.Clone(a.Adds)
	for i := range a.Adds {
		add := &a.Adds[i]
		if add.BaseRowID == nil {
			rows, ok := add.NumRecords()
			if !ok {
				return fmt.Errorf("file %s lacks the statistic numRecords, which rowTracking needs", add.Path)
			}
			add.BaseRowID = new(domain.HighWaterMark + 1)
			domain.HighWaterMark += rows
		}
		add.DefaultRowCommitVersion = cmp.Or(add.DefaultRowCommitVersion, new(prev.version+1))
	}
	copiesNothing := len(a.Adds) == 0 || len(a.Removes) == 0
	a.Info.Tags = map[string]string{tagRowIDsPreserved: strconv.FormatBool(preserved || copiesNothing)}
	if domain.HighWaterMark == before {
		return nil
	}
	text, err := marshal(domain)
	a.Domains = append(slices.DeleteFunc(slices.Clone(a.Domains), isMark), DomainMetadata{Domain: domainRowTracking, Configuration: string(text)})
	return err
}
