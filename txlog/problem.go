package txlog

import "fmt"

// ProblemKind says what sort of thing is wrong with a table.
type ProblemKind string

// The kinds of problem in a log. Package optimize has those of the other files.
const (
	MissingCommit ProblemKind = "missing commit"
	BadCommit     ProblemKind = "commit"
	BadCheckpoint ProblemKind = "checkpoint"
	BadCompaction ProblemKind = "compacted log"
	BadChecksum   ProblemKind = "checksum"
	BadHint       ProblemKind = "hint"
	BrokenRule    ProblemKind = "protocol"
)

// A Problem is something that a check found.
type Problem struct {
	Kind     ProblemKind
	File     string // within the table if it is there, and unescaped
	Detail   string // what is wrong
	NextStep string

	// Harmless marks what a crash or a running writer may leave, and no reader is misled by.
	Harmless bool
}

func (p Problem) String() string { return fmt.Sprintf("%s: %s; %s", p.File, p.Detail, p.NextStep) }
