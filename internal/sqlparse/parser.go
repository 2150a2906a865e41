package sqlparse

import (
	"fmt"
	"strconv"
	"strings"
)

// maxDepth bounds how deep a tree may be, and so the stack of all that walk one.
const maxDepth = 1000

// ParseExpr parses one expression.
func ParseExpr(sql string) (Expr, error) { return parse(sql, (*parser).expr) }

// ParseType parses a type such as DECIMAL(10,2) or ARRAY<STRUCT<a: INT>>.
func ParseType(sql string) (*Type, error) { return parse(sql, (*parser).dataType) }

// ParseColumn parses a path of names such as a.`b.c`.
func ParseColumn(sql string) ([]string, error) { return parse(sql, (*parser).path) }

// QuoteColumn spells a path so that [ParseColumn] and [ParseExpr] read it back,
// with backticks only where they are needed.
func QuoteColumn(path []string) string {
	parts := make([]string, len(path))
	for i, name := range path {
		plain := name != "" && !isDigit(rune(name[0])) && span(name, isWordRune) == len(name)
		if !plain || reserved[strings.ToUpper(name)] {
			name = "`" + strings.ReplaceAll(name, "`", "``") + "`"
		}
		parts[i] = name
	}
	return strings.Join(parts, ".")
}

// Split cuts a list of names at each separator that is not within backticks, and trims the parts.
func Split(list string, separator byte) (parts []string) {
	start, quoted := 0, false
	for i := range len(list) {
		if list[i] == '`' {
			quoted = !quoted
		} else if list[i] == separator && !quoted {
			parts, start = append(parts, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return append(parts, strings.TrimSpace(list[start:]))
}

var stringEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`)

// QuoteString spells s as a string literal.
func QuoteString(s string) string { return "'" + stringEscapes.Replace(s) + "'" }

// reserved holds the words that cannot start a column name. As in Spark, most
// keywords can: a column may be called date, end or interval.
var reserved = wordSet("AND OR NOT NULL TRUE FALSE CASE WHEN THEN ELSE SELECT")

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for w := range strings.FieldsSeq(words) {
		set[w] = true
	}
	return set
}

// A parser is a recursive descent with one method for each rule. It is a plain
// value, so a rule looks ahead by advancing a copy.
type parser struct {
	lexer  lexer
	tok    token
	depth  int
	peak   int // the greatest depth within the chain of operators under way
	params int
}

// parse applies one rule to the whole text. Rules report a syntax error by
// panicking with an *Error, which ends here.
func parse[T any](sql string, rule func(*parser) T) (result T, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			err = r
		default:
			panic(r)
		}
	}()
	p := &parser{lexer: lexer{rest: sql, pos: Pos{1, 1}}}
	p.next()
	tree := rule(p)
	if p.tok.kind != tokenEnd {
		fail(p.tok.pos, "unexpected %s", p.tok)
	}
	return tree, nil
}

// next consumes the current token and returns it.
func (p *parser) next() token {
	t := p.tok
	p.tok = p.lexer.next()
	return t
}

// peek returns the token after the current one.
func (p *parser) peek() token {
	ahead := p.lexer
	return ahead.next()
}

// accept consumes the current token if it is the given keyword or symbol.
func (p *parser) accept(key string) bool {
	if p.tok.key != key {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(key string) {
	if !p.accept(key) {
		p.expected(strconv.Quote(key))
	}
}

func (p *parser) expected(what string) {
	fail(p.tok.pos, "expected %s but found %s", what, p.tok)
}

// descend accounts for one more level of the tree. A rule that calls it defers
// p.restore(p.depth) first.
func (p *parser) descend() {
	p.depth++
	p.reach(p.depth)
}

// sink accounts for an operator that takes all that came before it as its operand.
func (p *parser) sink() { p.reach(p.peak + 1) }

func (p *parser) reach(depth int) {
	if p.peak = max(p.peak, depth); p.peak > maxDepth {
		fail(p.tok.pos, "nested more than %d levels deep", maxDepth)
	}
}

func (p *parser) restore(depth int) { p.depth = depth }

// list parses one or more items separated by commas.
func list[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

func (p *parser) name() string {
	if p.tok.kind != tokenWord && p.tok.kind != tokenQuoted {
		p.expected("a name")
	}
	return p.next().text
}

func (p *parser) path() []string {
	parts := []string{p.name()}
	for p.accept(".") {
		parts = append(parts, p.name())
	}
	return parts
}

func (p *parser) stringLiteral() string {
	if p.tok.kind != tokenString {
		p.expected("a string")
	}
	var text strings.Builder
	for p.tok.kind == tokenString { // adjacent literals are one
		text.WriteString(p.next().text)
	}
	return text.String()
}

func (p *parser) dataType() *Type {
	defer p.restore(p.depth)
	p.descend()
	if p.tok.kind != tokenWord {
		p.expected("a type")
	}
	t := &Type{Pos: p.tok.pos}
	t.Name = p.next().key
	switch t.Name {
	case "ARRAY", "MAP":
		p.expect("<")
		t.Fields = []TypeField{{Type: p.dataType()}}
		if t.Name == "MAP" {
			p.expect(",")
			t.Fields = append(t.Fields, TypeField{Type: p.dataType()})
		}
		p.expect(">")
	case "STRUCT":
		if p.accept("<>") {
			break
		}
		p.expect("<")
		t.Fields = list(p, p.structField)
		p.expect(">")
	default:
		if p.accept("(") {
			t.Params = list(p, p.typeParam)
			p.expect(")")
		}
	}
	return t
}

func (p *parser) structField() TypeField {
	f := TypeField{Name: p.name()}
	p.accept(":")
	f.Type = p.dataType()
	if f.NotNull = p.accept("NOT"); f.NotNull {
		p.expect("NULL")
	}
	if p.accept("COMMENT") {
		p.stringLiteral()
	}
	return f
}

func (p *parser) typeParam() int {
	n, err := strconv.Atoi(p.tok.text)
	if p.tok.kind != tokenNumber || err != nil {
		p.expected("a whole number")
	}
	p.next()
	return n
}

// ParseName is [ParseColumn], except that a name without dots or backquotes stands for itself.
func ParseName(name string) ([]string, error) {
	if !strings.ContainsAny(name, ".`") {
		return []string{name}, nil
	}
	path, err := ParseColumn(name)
	if err != nil {
		return nil, fmt.Errorf("column %s: %w", name, err)
	}
	return path, nil
}
