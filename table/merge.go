package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltlake/silt/internal/expr"
	"github.com/siltlake/silt/internal/sqlparse"
)

// ErrDuplicateMatch means that several rows of a merge's source match one row of the table.
var ErrDuplicateMatch = errors.New("several source rows match one row of the table")

// A Merge is SQL's MERGE statement. Its expressions call the table t and the source s; a name
// that only one of them has needs neither.
type Merge struct {
	// On says which rows match. Equalities between the two sides, by = or <=>, are matched by
	// hashing. With none, every source row is tried against every row.
	On Expr

	// A row gets the first of its clauses whose condition is true, if any.
	Matched            []Clause // rows that match a source row: update or delete
	NotMatched         []Clause // source rows that match no row: insert
	NotMatchedBySource []Clause // rows that match no source row: update or delete

	TargetAlias, SourceAlias string // in place of t and s
}

// A Clause is one WHEN of a [Merge].
type Clause struct {
	If   Expr // may be empty in the last clause of its kind
	Then Action

	// Set is nil to take every column from the source's of the same name, as * does. Columns
	// that it leaves out keep their values in an update, and are NULL in an insert.
	Set Set
}

// An Action is what a [Clause] does.
type Action string

// The actions.
const (
	Insert Action = "insert"
	Update Action = "update"
	Delete Action = "delete"
)

// Upsert returns the merge that replaces the rows whose key columns equal a source row's, and
// inserts the other source rows. A NULL equals nothing.
func Upsert(key ...string) Merge {
	terms := make([]string, len(key))
	for i, name := range key {
		if path, err := sqlparse.ParseName(name); err == nil {
			name = sqlparse.QuoteColumn(path)
		} else {
			name = sqlparse.QuoteColumn([]string{name})
		}
		terms[i] = "t." + name + " = s." + name
	}
	return Merge{On: SQL(strings.Join(terms, " AND ")), Matched: []Clause{{Then: Update}}, NotMatched: []Clause{{Then: Insert}}}
}

// Merge changes the table according to source rows, which it reads once and which need not fit
// in memory; see [MemoryLimit]. If there is a matched clause, it fails with [ErrDuplicateMatch]
// when two source rows match one row, unless that clause is a delete without a condition.
func (t *Table) Merge(ctx context.Context, source array.RecordReader, m Merge, opts ...WriteOption) (Result, error) {
	rows := &mergeSource{reader: source}
	defer rows.close()
	return t.statement(ctx, opts, func(tx *Tx, o statementOptions) (Result, error) { return tx.merge(ctx, rows, m, o) })
}

// Merge is [Table.Merge] within the transaction.
func (tx *Tx) Merge(ctx context.Context, source array.RecordReader, m Merge, opts ...WriteOption) (Result, error) {
	o, err := forStatement(opts)
	if err != nil {
		return Result{}, err
	}
	rows := &mergeSource{reader: source}
	defer rows.close()
	return tx.merge(ctx, rows, m, o)
}

func (tx *Tx) merge(ctx context.Context, source *mergeSource, m Merge, o statementOptions) (Result, error) {
	if len(o.replace) > 0 {
		return Result{}, errMisplacedOption
	}
	if source.buckets == nil {
		if err := checkReader(source.reader); err != nil {
			return Result{}, err
		}
	}
	return tx.execute(ctx, source.reader.Schema(), func(s *statement) (record, error) {
		s.scope = *cmp.Or(source.scope, &s.scope)
		s.use(s.snap)
		p, err := m.plan(s, source.reader.Schema(), o)
		if err != nil {
			return record{}, err
		}
		parameters := p.parameters()
		if err := source.load(p); err != nil {
			return record{}, err
		}
		if err := p.run(source); err != nil {
			return record{}, err
		}
		return newRecord("MERGE", parameters, p.result(source)), nil
	})
}

// A mergePlan is a merge bound to a table and a source.
type mergePlan struct {
	*statement
	both                           expr.Scope // of the table and the source
	byPosition                     bool
	source                         *arrow.Schema // canonical
	on                             *expr.Expr
	join                           *expr.Join
	matched, notMatched, unmatched []*clause // the last are those not matched by the source
}

func (m Merge) plan(s *statement, source *arrow.Schema, o statementOptions) (_ *mergePlan, err error) {
	targetAlias, sourceAlias := cmp.Or(m.TargetAlias, "t"), cmp.Or(m.SourceAlias, "s")
	switch {
	case strings.TrimSpace(m.On.SQL) == "":
		return nil, errors.New("the merge does not say which rows match: give it a condition such as t.id = s.id")
	case len(m.Matched)+len(m.NotMatched)+len(m.NotMatchedBySource) == 0:
		return nil, errors.New("the merge has no clause: say what to do with rows that match, or do not")
	case strings.EqualFold(targetAlias, sourceAlias):
		return nil, fmt.Errorf("the table and the source are both called %s: give one another alias", targetAlias)
	case len(m.Matched)+len(m.NotMatchedBySource) > 0:
		if err := s.checkRemovable("update or delete"); err != nil {
			return nil, err
		}
	}
	p := &mergePlan{statement: s, byPosition: o.byPosition}
	if source, err = s.named(source, o); err == nil {
		p.source, err = expr.Canonical(source)
	}
	if err != nil {
		return nil, err
	}
	p.both = s.scope.As(targetAlias).WithSource(sourceAlias, p.source)
	if o.mergeSchema {
		for i, c := range slices.Concat(m.Matched, m.NotMatched) {
			scope := p.both
			if i >= len(m.Matched) {
				scope = scope.SourceOnly()
			}
			if err := s.evolveFor(c, scope, p.source); err != nil {
				return nil, err
			}
		}
		p.both = p.both.WithTable(s.schema).Evolving()
	}
	if p.on, err = p.both.Predicate(m.On.SQL, m.On.Args...); err == nil {
		p.join, err = expr.NewJoin(p.on)
	}
	if err != nil {
		return nil, fmt.Errorf("the merge's condition: %w", err)
	}
	if p.matched, err = s.compileClauses("matched", m.Matched, p.both, Update, Delete); err != nil {
		return nil, err
	}
	if p.notMatched, err = s.compileClauses("not matched", m.NotMatched, p.both.SourceOnly(), Insert); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(m.NotMatchedBySource, func(c Clause) bool { return c.Then == Update && c.Set == nil }) {
		return nil, errors.New("a row that is not matched by the source has no source row to copy: name the columns to set")
	}
	p.unmatched, err = s.compileClauses("not matched by source", m.NotMatchedBySource, p.both.TargetOnly(), Update, Delete)
	return p, err
}

func (s *statement) compileClauses(kind string, given []Clause, scope expr.Scope, allowed ...Action) ([]*clause, error) {
	clauses := make([]*clause, len(given))
	for i, c := range given {
		var err error
		switch {
		case !slices.Contains(allowed, c.Then):
			err = fmt.Errorf("its action is %q, but must be one of %q", c.Then, allowed)
		case c.If.SQL == "" && i < len(given)-1:
			err = errors.New("it has no condition, so no row would reach the next; put it last")
		default:
			clauses[i], err = s.compile(c, scope)
		}
		if err != nil {
			return nil, fmt.Errorf("%s clause %d: %w", kind, i+1, err)
		}
	}
	return clauses, nil
}

func (p *mergePlan) parameters() map[string]string {
	describe := func(clauses []*clause) string {
		items := make([]map[string]string, len(clauses))
		for i, c := range clauses {
			if items[i] = map[string]string{"actionType": string(c.action)}; c.condition != nil {
				items[i]["predicate"] = c.condition.String()
			}
		}
		return jsonList(items)
	}
	return map[string]string{
		"predicate":         jsonList([]string{p.on.String()}),
		"matchedPredicates": describe(p.matched), "notMatchedPredicates": describe(p.notMatched), "notMatchedBySourcePredicates": describe(p.unmatched),
	}
}

func (p *mergePlan) result(source *mergeSource) Result {
	sum := func(clauses []*clause, action Action) (rows int64) {
		for _, c := range clauses {
			if c.action == action {
				rows += c.rows
			}
		}
		return rows
	}
	res := p.res
	res.Metrics = p.metrics("Target")
	maps.Copy(res.Metrics, map[string]int64{
		"numSourceRows": source.rows, "numOutputRows": res.Rows, "materializeSourceTimeMs": source.took.Milliseconds(),
		"numTargetRowsInserted": res.Inserted, "numTargetRowsUpdated": res.Updated, "numTargetRowsDeleted": res.Deleted, "numTargetRowsCopied": res.Copied,
		"numTargetRowsMatchedUpdated": sum(p.matched, Update), "numTargetRowsMatchedDeleted": sum(p.matched, Delete),
		"numTargetRowsNotMatchedBySourceUpdated": sum(p.unmatched, Update), "numTargetRowsNotMatchedBySourceDeleted": sum(p.unmatched, Delete),
		"numTargetFilesAdded": res.Files, "numTargetBytesAdded": res.Bytes, "numTargetChangeFilesAdded": int64(len(p.feed.files)),
		"numTargetFilesRemoved": res.RemovedFiles, "numTargetBytesRemoved": res.RemovedBytes,
	})
	for i, c := range slices.Concat(p.matched, p.notMatched, p.unmatched) {
		res.Clauses, res.Metrics[fmt.Sprint("numTargetRowsByClause", i+1)] = append(res.Clauses, c.rows), c.rows
	}
	return res
}
