package sqlparse

import "strings"

// Rules for operators, from the loosest to the tightest.

func (p *parser) expr() Expr { return p.chain("OR", p.conjunction) }

func (p *parser) conjunction() Expr { return p.chain("AND", p.negation) }

func (p *parser) chain(op string, operand func() Expr) Expr {
	first := operand()
	if p.tok.key != op {
		return first
	}
	chain := &Logical{p.tok.pos, op, []Expr{first}}
	for p.accept(op) {
		chain.Operands = append(chain.Operands, operand())
	}
	return chain
}

func (p *parser) negation() Expr {
	pos := p.tok.pos
	if !p.accept("NOT") && !p.accept("!") {
		return p.predicate()
	}
	defer p.restore(p.depth)
	p.descend()
	return &Unary{pos, "NOT", p.negation()}
}

func negateIf(negate bool, x Expr) Expr {
	if negate {
		return &Unary{x.Position(), "NOT", x}
	}
	return x
}

func (p *parser) predicate() Expr {
	x := p.value()
	pos := p.tok.pos
	if p.accept("IS") {
		return p.is(pos, x)
	}
	negate := p.accept("NOT")
	switch p.tok.key {
	case "BETWEEN":
		p.next()
		low := p.value()
		p.expect("AND")
		x = &Between{pos, x, low, p.value()}
	case "IN":
		p.next()
		x = &In{pos, x, p.parenthesized()}
	case "LIKE", "ILIKE":
		x = p.like(x)
	case "RLIKE", "REGEXP":
		p.next()
		x = &Call{pos, "rlike", []Expr{x, p.value()}}
	default:
		if negate {
			p.expected("BETWEEN, IN, LIKE, ILIKE or RLIKE")
		}
	}
	return negateIf(negate, x)
}

func (p *parser) is(pos Pos, x Expr) Expr {
	negate := p.accept("NOT")
	switch p.tok.key {
	case "NULL", "UNKNOWN":
		p.next()
		x = &IsNull{pos, x}
	case "TRUE", "FALSE":
		x = &Infix{pos, "<=>", x, p.primary()}
	case "DISTINCT":
		p.next()
		p.expect("FROM")
		x, negate = &Infix{pos, "<=>", x, p.value()}, !negate
	default:
		p.expected("NULL, TRUE, FALSE or DISTINCT FROM")
	}
	return negateIf(negate, x)
}

var quantifiers = map[string]string{"ANY": "OR", "SOME": "OR", "ALL": "AND"}

func (p *parser) like(x Expr) Expr {
	op := p.next()
	name := strings.ToLower(op.key)
	if join, ok := quantifiers[p.tok.key]; ok && p.peek().key == "(" {
		p.next()
		chain := &Logical{Pos: op.pos, Op: join}
		for _, pattern := range p.parenthesized() {
			chain.Operands = append(chain.Operands, &Call{op.pos, name, []Expr{x, pattern}})
		}
		return chain
	}
	args := []Expr{x, p.value()}
	if p.accept("ESCAPE") {
		pos := p.tok.pos
		args = append(args, &Literal{Pos: pos, Kind: String, Text: p.stringLiteral()})
	}
	return &Call{op.pos, name, args}
}

func (p *parser) parenthesized() []Expr {
	defer p.restore(p.depth)
	p.descend()
	p.expect("(")
	items := list(p, p.expr)
	p.expect(")")
	return items
}

var precedence = map[string]int{
	"=": 1, "==": 1, "<>": 1, "!=": 1, "<=>": 1, "<": 1, "<=": 1, ">": 1, ">=": 1,
	"|": 2,
	"^": 3,
	"&": 4,
	"+": 5, "-": 5, "||": 5,
	"*": 6, "/": 6, "%": 6, "DIV": 6,
}

func (p *parser) value() Expr { return p.infix(1) }

// infix parses operators that bind at least as tightly as the given level.
func (p *parser) infix(level int) Expr {
	outer := p.peak
	p.peak = p.depth
	x := p.unary()
	for precedence[p.tok.key] >= level {
		p.sink()
		op := p.next()
		switch op.key {
		case "==":
			op.key = "="
		case "!=":
			op.key = "<>"
		}
		x = &Infix{op.pos, op.key, x, p.infix(precedence[op.key] + 1)}
	}
	p.reach(outer)
	return x
}

func (p *parser) unary() Expr {
	defer p.restore(p.depth)
	p.descend()
	if key := p.tok.key; key != "-" && key != "+" && key != "~" {
		return p.postfix(p.primary())
	}
	op := p.next()
	if op.key == "-" && p.tok.kind == tokenNumber {
		// The sign is part of the literal: -2147483648 is an INT.
		n := p.next()
		return p.postfix(&Literal{op.pos, Number, "-" + n.text, n.typ})
	}
	return &Unary{op.pos, op.key, p.unary()}
}

func (p *parser) postfix(x Expr) Expr {
	for {
		switch pos := p.tok.pos; {
		case p.accept("."):
			x = &Field{pos, x, p.name()}
		case p.accept("["):
			x = &Index{pos, x, p.expr()}
			p.expect("]")
		case p.accept("::"):
			x = &Cast{Pos: pos, X: x, Type: p.dataType()}
		default:
			return x
		}
		p.sink()
	}
}
