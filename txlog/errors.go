package txlog

import (
	"errors"
	"fmt"
	"time"
)

var (
	// ErrNotFound means that there is no table at a location.
	ErrNotFound = errors.New("no Delta table")

	// ErrExists matches the [ConflictError] of a creation that found a table there.
	ErrExists = errors.New("the table already exists")

	// ErrConflict matches every [ConflictError].
	ErrConflict = errors.New("conflict with a concurrent commit")

	// ErrStale means that a snapshot is of no more use, because log cleanup has
	// passed it or its table was deleted or replaced. Take a new one.
	ErrStale = errors.New("the snapshot is no longer part of the log")

	// ErrAppendOnly means that a commit would change rows of an append-only table.
	ErrAppendOnly = errors.New("the table is append-only (delta.appendOnly is true)")

	// ErrOutcomeUnknown means that a commit may or may not have landed, so its
	// data files must stay. After any other error it certainly has not.
	ErrOutcomeUnknown = errors.New("the commit may or may not have landed")
)

// UnsupportedError refuses a table for something that Silt does not implement.
// It matches [errors.ErrUnsupported].
type UnsupportedError struct {
	Feature string // as the protocol names it
	Detail  string // where the table uses it, or why it is refused
	Write   bool   // only writing is refused
}

func (e *UnsupportedError) Error() string {
	verb, detail := "read", ""
	if e.Write {
		verb = "write"
	}
	if e.Detail != "" {
		detail = " (" + e.Detail + ")"
	}
	return fmt.Sprintf("Silt cannot %s a table that uses %s%s: use an engine that supports it", verb, e.Feature, detail)
}

func (e *UnsupportedError) Unwrap() error { return errors.ErrUnsupported }

// CorruptError means that the log breaks the protocol.
type CorruptError struct {
	File string // within the table
	Err  error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("the log is damaged: %s: %v", e.File, e.Err)
}

func (e *CorruptError) Unwrap() error { return e.Err }

// VersionError refuses a version that the log does not hold.
type VersionError struct {
	Version, Earliest, Latest int64
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("version %d is not available: the table has versions %d to %d", e.Version, e.Earliest, e.Latest)
}

// TimeError refuses a time before the earliest or after the latest commit.
type TimeError struct {
	Time, Earliest, Latest time.Time
}

func (e *TimeError) Error() string {
	format := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	return fmt.Sprintf("there is no version for %s: the table's commits run from %s to %s; choose a time between, or none for the latest version",
		format(e.Time), format(e.Earliest), format(e.Latest))
}

// ConflictKind says what a winning commit did to a transaction that lost to it.
type ConflictKind string

// The kinds of conflict. [ConcurrentAppend], [ConcurrentDeleteRead] and [InputChanged]
// depend on what was read, so it is the transaction's own functions that find them.
const (
	ConcurrentCreate       ConflictKind = "created the table"
	ProtocolChanged        ConflictKind = "changed the protocol"
	MetadataChanged        ConflictKind = "changed the schema or properties"
	ConcurrentTransaction  ConflictKind = "wrote for the same app id"
	ConcurrentDomain       ConflictKind = "changed the same metadata domain"
	ConcurrentAppend       ConflictKind = "added rows where this transaction read"
	ConcurrentDeleteRead   ConflictKind = "removed or changed rows that this transaction read"
	ConcurrentDeleteDelete ConflictKind = "removed a file that this transaction also removes"
	ConcurrentVacuum       ConflictKind = "began to delete old files"
	InputChanged           ConflictKind = "changed another table that this transaction read"
)

// ConflictError means that another commit came first and made a transaction
// invalid. Nothing was committed.
type ConflictError struct {
	Kind      ConflictKind
	Subject   string // the file, app id or domain, if the conflict is about one
	Version   int64  // of the winning commit
	Operation string // of the winning commit, if it says
	Engine    string // likewise
}

func (e *ConflictError) Error() string {
	who, what := fmt.Sprintf("version %d", e.Version), string(e.Kind)
	if e.Operation != "" && e.Engine != "" {
		who += " (" + e.Operation + " by " + e.Engine + ")"
	} else if e.Operation+e.Engine != "" {
		who += " (" + e.Operation + e.Engine + ")"
	}
	if e.Subject != "" {
		what += " (" + e.Subject + ")"
	}
	return fmt.Sprintf("%v: %s %s; nothing was committed, so run the operation again", ErrConflict, who, what)
}

// Is makes the error match [ErrConflict], and [ErrExists] if it is about creation.
func (e *ConflictError) Is(target error) bool {
	return target == ErrConflict || target == ErrExists && e.Kind == ConcurrentCreate
}
