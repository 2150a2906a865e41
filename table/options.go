package table

import (
	"errors"

	"github.com/siltlake/silt/txlog"
)

// DefaultMemoryLimit is the default of [MemoryLimit].
const DefaultMemoryLimit = 256 << 20

// A WriteOption adjusts a statement or a transaction. In a transaction, [ReplaceWhere],
// [ReplacePartitions], [MergeSchema] and [ByPosition] belong to a statement, and the others to
// [Table.Transact].
type WriteOption func(*writeOptions)

type writeOptions struct {
	txOptions
	statementOptions
}

type txOptions struct {
	app          *txlog.Txn
	userMetadata string
	memoryLimit  int64
	retries      int
}

type statementOptions struct {
	replace                 []replaceOption
	mergeSchema, byPosition bool
}

// forStatement returns options given to a statement within a transaction.
func forStatement(opts []WriteOption) (statementOptions, error) {
	o := writeOptions{}.with(opts)
	if o.txOptions != (txOptions{}) {
		return statementOptions{}, errors.New("AppVersion, UserMetadata, MemoryLimit and Retries apply to a whole transaction: give them to Transact")
	}
	return o.statementOptions, nil
}

var errMisplacedOption = errors.New("only Overwrite takes ReplaceWhere and ReplacePartitions, and only a statement that writes rows takes MergeSchema and ByPosition")

func (o statementOptions) checkNone() error {
	if len(o.replace) > 0 || o.mergeSchema || o.byPosition {
		return errMisplacedOption
	}
	return nil
}

type replaceOption struct {
	dynamic   bool
	condition Expr
}

func (o writeOptions) with(opts []WriteOption) writeOptions {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// AppVersion makes a write safe to repeat. If the table already has this version
// or a later one under the app id, the write does nothing and says so in
// [Result.Replayed].
func AppVersion(id string, version int64) WriteOption {
	return func(o *writeOptions) { o.app = &txlog.Txn{AppID: id, Version: version} }
}

// UserMetadata stores a note with the commit, for [Table.History] to show.
func UserMetadata(note string) WriteOption {
	return func(o *writeOptions) { o.userMetadata = note }
}

// MemoryLimit bounds the bytes of rows that a merge holds in order to match them, and
// that a write to a clustered table holds in order to sort them. The rest wait in a file in
// [os.TempDir]. The buffers for reading and writing data files,
// which do not grow with the input, come on top.
func MemoryLimit(bytes int64) WriteOption {
	return func(o *writeOptions) { o.memoryLimit = bytes }
}

// Retries says how many times to start again after a conflict. The default is 50 for
// [Table.Append], [Table.Delete], [Table.Update] and [Table.Merge]. For [Table.Overwrite] and
// [Table.Transact] it is 0, since only the caller knows whether the rows that these
// write are still right; to be written again, they must come from [FromSlice] or from a
// reader that the transaction's function makes.
func Retries(n int) WriteOption {
	return func(o *writeOptions) { o.retries = n }
}

// ReplaceWhere makes an overwrite replace only the rows for which a condition is true.
// Every new row must meet it too. The arguments are as for [Where].
func ReplaceWhere(condition string, args ...any) WriteOption {
	return func(o *writeOptions) {
		o.replace = append(o.replace, replaceOption{condition: SQL(condition, args...)})
	}
}

// ReplacePartitions makes an overwrite replace only the partitions that the new rows
// fall in.
func ReplacePartitions() WriteOption {
	return func(o *writeOptions) { o.replace = append(o.replace, replaceOption{dynamic: true}) }
}

// MergeSchema lets an append, overwrite or merge add the columns and fields that only its rows
// have, in the same commit. With delta.enableTypeWidening it also widens types to theirs. Otherwise
// a value is converted to its column's type if that loses nothing, to and from text too.
func MergeSchema() WriteOption { return func(o *writeOptions) { o.mergeSchema = true } }

// ByPosition makes an append, overwrite or merge match the columns and fields of its rows to the
// table's by their order. Only any beyond those keep their own names.
func ByPosition() WriteOption { return func(o *writeOptions) { o.byPosition = true } }
