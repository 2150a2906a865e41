// Package harness measures workloads: it runs each engine in a process of its
// own, interleaves their runs, checks their results and reports on targets.
//
// A worker process speaks JSON lines on its standard streams. It reads one
// [Job], does the set-up that is not to be timed, and sends a [Reply] that names
// its methods: the ways it has to do the job. It then answers each [Request]
// until its input ends. Workers time themselves, so that start-up, imports and
// this protocol are never measured.
package harness

import (
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// An Op is a kind of job. Each worker has a table of those that it can do.
type Op string

// The ops.
const (
	Append       Op = "append"        // write Input, held in memory, to a new table
	AppendStream Op = "append-stream" // write Input, read Repeat times over from its file
	Commit       Op = "commit"        // on one handle, append Input once untimed and Repeat times timed
	Scan         Op = "scan"          // open the table and read Columns of the rows that match
	Plan         Op = "plan"          // open the table and name each file that may match
	Checkpoint   Op = "checkpoint"    // write a checkpoint
	Delete       Op = "delete"        // open the table and delete the rows that match
	Update       Op = "update"        // open the table and apply Set to the rows that match
	Merge        Op = "merge"         // open the table and upsert Input by Key: from memory, or Repeat distinct copies from its file
	Contend      Op = "contend"       // have Repeat writers apply Set to Orders, each in a commit of its own
	Changes      Op = "changes"       // open the table and read its change feed, starting at From
	AppendParts  Op = "append-parts"  // write Input to a new table in Repeat commits; with ClusterBy, optimize after each
	Optimize     Op = "optimize"      // set ClusterBy and FileSize untimed, then open the table and compact, cluster or Z-order it
	Ranges       Op = "ranges"        // for each of Ranges, open the table and read the rows that match, counting bytes
)

// PlanSchema is that of the rows that [Plan] gives: file names, without folders.
var PlanSchema = arrow.NewSchema([]arrow.Field{{Name: "name", Type: arrow.BinaryTypes.String}}, nil)

// writes tells whether every run needs a table of its own.
func (op Op) writes() bool { return op != Scan && op != Plan && op != Changes && op != Ranges }

// A Job is what a worker is asked to do.
type Job struct {
	Op          Op          `json:"op"`
	Table       string      `json:"table,omitempty"` // an op that writes gets a copy
	Input       string      `json:"input,omitempty"` // an Arrow IPC file
	Repeat      int         `json:"repeat,omitempty"`
	Codec       string      `json:"codec,omitempty"` // for an engine whose default is not snappy
	Columns     []string    `json:"columns,omitempty"`
	PartitionBy []string    `json:"partition_by,omitempty"`
	Where       []Condition `json:"where,omitempty"` // all must hold

	Distant    bool              `json:"distant,omitempty"`    // the table is in an S3 bucket, with [Latency] added to each request
	Distinct   bool              `json:"distinct,omitempty"`   // each repetition of Input gets keys of its own
	Properties map[string]string `json:"properties,omitempty"` // of a new table
	Checks     map[string]string `json:"checks,omitempty"`     // of a new table: SQL, by name
	Generated  map[string]string `json:"generated,omitempty"`  // of a new table: SQL, by column
	Set        map[string]string `json:"set,omitempty"`        // SQL, by column
	Key        []string          `json:"key,omitempty"`
	Orders     []int64           `json:"orders,omitempty"` // values of l_orderkey
	From       int64             `json:"from_version,omitempty"`

	ClusterBy []string                 `json:"cluster_by,omitempty"`
	ZOrderBy  []string                 `json:"z_order_by,omitempty"`
	FileSize  int64                    `json:"file_size,omitempty"` // to aim for, in bytes
	Full      bool                     `json:"full,omitempty"`      // as in OPTIMIZE FULL
	Ranges    map[string][][]Condition `json:"ranges,omitempty"`    // queries, by the column that they filter

	// The harness fills these in.
	Predicate string `json:"predicate,omitempty"` // Where, in SQL
	Method    string `json:"method,omitempty"`    // the only one that will be asked for, if known
	Profile   string `json:"profile,omitempty"`   // file for a CPU profile
}

// A Request asks for one run of the job.
type Request struct {
	Method string `json:"method"`
	Table  string `json:"table"`
	Dump   bool   `json:"dump"` // answer with the rows, as an Arrow IPC stream
}

// A Reply answers the job with Methods, and a request with the rest.
type Reply struct {
	Methods []string  `json:"methods,omitempty"`
	Seconds []float64 `json:"seconds,omitempty"` // one for each timed operation
	Rows    int64     `json:"rows,omitempty"`    // that a read gave

	Bytes map[Metric]int64 `json:"bytes,omitempty"` // counters, under names of the worker's choosing

	// External says that a further process did the work. Its rows went uncounted,
	// and its peak memory in bytes is Peak.
	External bool  `json:"external,omitempty"`
	Peak     int64 `json:"peak,omitempty"`
}

// A Condition compares a column with a constant. It is data rather than SQL so
// that every engine can be given the form that it pushes down best.
type Condition struct {
	Column string `json:"column"`
	Op     string `json:"op"` // =, <, <= or >=
	Type   Type   `json:"type"`
	Value  int64  `json:"value"`
}

// A Type says what the value of a [Condition] counts.
type Type string

// The types.
const (
	Bigint  Type = "bigint"
	Date    Type = "date"    // days since 1970
	Decimal Type = "decimal" // hundredths, not negative
)

// MayHold tells whether a value from lo to hi can meet the condition.
func (c Condition) MayHold(lo, hi int64) bool {
	switch c.Op {
	case "<":
		return lo < c.Value
	case "<=":
		return lo <= c.Value
	case ">=":
		return hi >= c.Value
	default:
		return lo <= c.Value && c.Value <= hi
	}
}

// Predicate spells in SQL that all the conditions hold.
func Predicate(where []Condition) string {
	terms := make([]string, len(where))
	for i, c := range where {
		value := fmt.Sprint(c.Value)
		switch c.Type {
		case Date:
			value = time.Unix(c.Value*86400, 0).UTC().Format("DATE '2006-01-02'")
		case Decimal:
			value = fmt.Sprintf("%d.%02d", c.Value/100, c.Value%100)
		}
		terms[i] = c.Column + " " + c.Op + " " + value
	}
	return strings.Join(terms, " AND ")
}
