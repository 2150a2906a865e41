package optimize

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
)

// The history is read until it has given so many predicates, after which they weigh next to
// nothing, or for so many commits, each of which is a request to storage.
const (
	historyPredicates = 6 * halfLife
	historyCommits    = 1000
)

// A pastStatement is a commit, or one of the statements of a commit of Silt's.
type pastStatement struct {
	Operation  string            `json:"operation"`
	Parameters map[string]string `json:"operationParameters"`
}

// pastUses returns the columns of each predicate in the history that can skip by any, newest first.
func pastUses(ctx context.Context, t *table.Table, snap *txlog.Snapshot) (uses [][]string, _ error) {
	var r termReader
	r.schema, _ = snap.ArrowSchemas()
	for c, err := range t.History(ctx) {
		switch {
		case err != nil:
			return nil, err
		case c.Version > snap.Version():
			continue
		case len(uses) >= historyPredicates || c.Version <= snap.Version()-historyCommits:
			return uses, nil
		}
		var statements []pastStatement
		if c.Operation != "TRANSACTION" || json.Unmarshal([]byte(c.Parameters["statements"]), &statements) != nil {
			statements = []pastStatement{{c.Operation, c.Parameters}}
		}
		for _, s := range slices.Backward(statements) {
			switch s.Operation {
			case "RENAME COLUMN":
				r.renames = append(r.renames, s.renames()...)
			case "DELETE", "UPDATE", "MERGE", "WRITE":
				r.merge = s.Operation == "MERGE"
				if columns := r.columns(r.parsePast(s), false); len(columns) > 0 {
					uses = append(uses, columns)
				}
			}
		}
	}
	return uses, nil
}

// renames reads Spark's parameters or Silt's, and returns nothing if it cannot.
func (s pastStatement) renames() []rename {
	from, err := sqlparse.ParseName(cmp.Or(s.Parameters["oldColumnPath"], s.Parameters["column"]))
	if err != nil || len(from) == 0 {
		return nil
	}
	to, err := sqlparse.ParseName(s.Parameters["newColumnPath"])
	if name := s.Parameters["value"]; name != "" {
		to, err = slices.Concat(from[:len(from)-1], []string{name}), nil
	}
	if err != nil || len(to) == 0 {
		return nil
	}
	return []rename{{from, to}}
}

var (
	quoted = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|"(?:[^"]|"")*"`)

	// Spark follows a column's name with a number, an L if it is a BIGINT, and then its fields.
	sparkNumber = regexp.MustCompile(`#\d+`)
	sparkColumn = regexp.MustCompile(`^([^#(]+)#\d+L?((?:\.[^.#()\[ ]+)*)$`)
	sparkCall   = regexp.MustCompile(`^(\w+)(\(.*\))$`)
)

// parsePast returns the terms of a statement's predicate that can be read. The log has one text or
// a list of them: SQL, or what Spark prints of a plan.
func (r termReader) parsePast(s pastStatement) sqlparse.Expr {
	text := cmp.Or(s.Parameters["predicate"], s.Parameters["mergePredicate"])
	var texts []string
	if json.Unmarshal([]byte(text), &texts) != nil {
		texts = []string{text}
	}
	all := &sqlparse.Logical{Op: "AND"}
	for _, text := range texts {
		if tree, err := sqlparse.ParseExpr(quoted.ReplaceAllStringFunc(text, r.requote)); err == nil {
			all.Operands = append(all.Operands, tree)
		} else if sparkNumber.MatchString(text) {
			all.Operands = append(all.Operands, parseSpark(text, 0))
		}
	}
	return all
}

// requote puts in backquotes a column that delta-rs has in double quotes, as others have strings.
func (r termReader) requote(token string) string {
	name := []string{strings.ReplaceAll(token[1:len(token)-1], `""`, `"`)}
	if token[0] == '"' && r.schema.HasField(name[0]) {
		return sqlparse.QuoteColumn(name)
	}
	return token
}

// parseSpark reads a text such as ((id#12L > 5) AND (name#13 = Ann Lee)), which is not SQL: values
// have no quotes. Whatever names no column is so a value, and what it cannot read is nil.
func parseSpark(text string, depth int) sqlparse.Expr {
	const deepest = 200
	if text = strings.TrimSpace(text); !sparkNumber.MatchString(text) {
		return &sqlparse.Literal{Kind: sqlparse.String, Text: text}
	} else if depth > deepest {
		return nil
	}
	parse := func(text string) sqlparse.Expr { return parseSpark(text, depth+1) }
	if inner, ok := unwrap(text); ok {
		return parse(inner)
	}
	for _, op := range []string{"OR", "AND"} {
		if left, right, ok := cutOutside(text, " "+op+" "); ok {
			return &sqlparse.Logical{Op: op, Operands: []sqlparse.Expr{parse(left), parse(right)}}
		}
	}
	if rest, ok := strings.CutPrefix(text, "NOT "); ok {
		return &sqlparse.Unary{Op: "NOT", X: parse(rest)}
	}
	for _, op := range []string{"=", "<=>", "<", "<=", ">", ">=", "IN", "INSET", "LIKE", "+", "-", "*", "/", "%"} {
		left, right, ok := cutOutside(text, " "+op+" ")
		switch {
		case !ok:
		case op == "IN" || op == "INSET":
			return &sqlparse.In{X: parse(left), List: []sqlparse.Expr{parse(right)}}
		case op == "LIKE":
			return &sqlparse.Call{Name: "like", Args: []sqlparse.Expr{parse(left), parse(right)}}
		default:
			return &sqlparse.Infix{Op: op, L: parse(left), R: parse(right)}
		}
	}
	if m := sparkColumn.FindStringSubmatch(text); m != nil {
		return &sqlparse.Name{Parts: append([]string{m[1]}, strings.Split(m[2], ".")[1:]...)}
	}
	m := sparkCall.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	name, args := strings.ToLower(m[1]), m[2][1:len(m[2])-1]
	if value, typ, ok := cutOutside(args, " as "); ok && name == "cast" {
		return &sqlparse.Cast{X: parse(value), Type: &sqlparse.Type{Name: strings.ToUpper(typ)}}
	}
	if first, rest, ok := cutOutside(args, ", "); ok {
		return &sqlparse.Call{Name: name, Args: []sqlparse.Expr{parse(first), parse(rest)}}
	}
	return &sqlparse.Call{Name: name, Args: []sqlparse.Expr{parse(args)}}
}

// unwrap removes parentheses that enclose all of a text.
func unwrap(text string) (string, bool) {
	if !strings.HasPrefix(text, "(") {
		return "", false
	}
	inner, rest, ok := cutOutside(text[1:], ")")
	return inner, ok && rest == ""
}

// cutOutside cuts at the first separator that is in no parentheses.
func cutOutside(text, separator string) (before, after string, found bool) {
	for i, depth := 0, 0; i < len(text); i++ {
		switch {
		case depth == 0 && strings.HasPrefix(text[i:], separator):
			return text[:i], text[i+len(separator):], true
		case text[i] == '(':
			depth++
		case text[i] == ')':
			depth--
		}
	}
	return text, "", false
}
