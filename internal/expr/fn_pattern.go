package expr

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/siltlake/silt/internal/arrays"
)

// compiled returns compile with a memory of its last result, since a pattern is
// nearly always the same in every row. If it is a constant, it is checked now.
func compiled[P any](pattern *node, compile func(string) (P, error)) (func(string) (P, error), error) {
	type entry struct {
		source string
		result P
		err    error
	}
	var last atomic.Pointer[entry]
	get := func(source string) (P, error) {
		e := last.Load()
		if e == nil || e.source != source {
			e = &entry{source: strings.Clone(source)}
			e.result, e.err = compile(e.source)
			last.Store(e)
		}
		return e.result, e.err
	}
	if familyOf(pattern.typ) == texts {
		if source, ok := constantValue[string](pattern); ok {
			_, err := get(source)
			return get, locate(err, pattern.pos)
		}
	}
	return get, nil
}

// withPattern returns the kernel of a function whose second argument is a pattern.
func withPattern[P any, A, R scalar](pattern *node, compile func(string) (P, error), f func(P, A) (R, error)) (kernel, error) {
	get, err := compiled(pattern, compile)
	return check2(func(a A, source string) (r R, _ error) {
		p, err := get(source)
		if err != nil {
			return r, err
		}
		return f(p, a)
	}), err
}

// A likePattern is literal text, with a wildcard between each two pieces.
type likePattern struct {
	pieces    []string
	wildcards string
	general   *regexp.Regexp // if any wildcard is _
}

func compileLike(pattern string, escape rune) (*likePattern, error) {
	var piece, wildcards, re strings.Builder
	p, escaped := &likePattern{}, false
	endPiece := func() {
		p.pieces = append(p.pieces, piece.String())
		re.WriteString(regexp.QuoteMeta(piece.String()))
		piece.Reset()
	}
	for _, r := range pattern {
		switch wildcard := r == '%' || r == '_'; {
		case escaped && !wildcard && r != escape:
			return nil, errorf("INVALID_FORMAT.ESC_IN_THE_MIDDLE", "in a LIKE pattern, %c may only come before %%, _ or itself", escape)
		case escaped || !wildcard && r != escape:
			piece.WriteRune(r)
			escaped = false
		case r == escape:
			escaped = true
		default:
			endPiece()
			wildcards.WriteRune(r)
			re.WriteString(".*"[:1+one(r == '%')])
		}
	}
	if escaped {
		return nil, errorf("INVALID_FORMAT.ESC_AT_THE_END", "a LIKE pattern must not end with %c", escape)
	}
	endPiece()
	var err error
	if p.wildcards = wildcards.String(); strings.Contains(p.wildcards, "_") {
		p.general, err = compileRegexp("(?s)^" + re.String() + "$")
	}
	return p, err
}

func (p *likePattern) match(s string) (bool, error) {
	if p.general != nil {
		return p.general.MatchString(s), nil
	}
	last := len(p.pieces) - 1
	s, ok := strings.CutPrefix(s, p.pieces[0])
	if !ok || last == 0 {
		return ok && s == "", nil
	}
	for _, piece := range p.pieces[1:last] {
		if _, s, ok = strings.Cut(s, piece); !ok {
			return false, nil
		}
	}
	return strings.HasSuffix(s, p.pieces[last]), nil
}

func like(name string, args []*node) (*node, error) {
	if err := castArguments(args, text); err != nil {
		return nil, err
	}
	escapeText, err := textArgument(args[2], "the escape character")
	if err != nil || runeCount(escapeText) != 1 {
		return nil, errorf("INVALID_ESCAPE_CHAR", "the escape must be one constant character, not %.200s", args[2])
	}
	escape, _ := utf8.DecodeRuneInString(escapeText)
	if name == "ilike" {
		for i, arg := range args[:2] {
			args[i] = callNode("lower", text, map1(lower), arg).finish()
		}
	}
	compile := func(pattern string) (*likePattern, error) { return compileLike(pattern, escape) }
	n := &node{op: opCall, form: "%s LIKE %s", typ: boolean, args: args[:2]}
	if escape != '\\' {
		n.form += " ESCAPE " + verbatim(args[2].String())
	}
	if n.run, err = withPattern(args[1], compile, (*likePattern).match); err != nil {
		return nil, err
	}
	if pattern, ok := constantValue[string](args[1]); ok {
		p, _ := compile(pattern)
		if p.wildcards == "" {
			return compare("=", args[0], constantOf(text, p.pieces[0]))
		}
		n.requirePrefix(p.pieces[0], p.wildcards == "%" && p.pieces[1] == "")
	}
	return n.finish(), nil
}

func startsWith(name string, args []*node) (*node, error) {
	if err := castArguments(args, bytesOrText(args...)); err != nil {
		return nil, err
	}
	n := callNode(name, boolean, map2(strings.HasPrefix), args...)
	if prefix, ok := constantValue[string](args[1]); ok {
		n.requirePrefix(prefix, true)
	}
	return n.finish(), nil
}

func (n *node) requirePrefix(prefix string, onlyThat bool) {
	n.prefix = prefix
	if x := n.args[0]; onlyThat {
		lo, hi := prefixRange(x.typ, prefix)
		n.subject, n.match = x, rangeMatcher(x.typ, lo, hi)
	}
}

// compileRegexp takes Go's syntax, which is Java's without backreferences,
// lookaround and possessive quantifiers.
func compileRegexp(pattern string) (*regexp.Regexp, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, errorf("INVALID_PARAMETER_VALUE.PATTERN", "%v", err)
	}
	return re, nil
}

func regexpLike(name string, args []*node) (*node, error) {
	run, err := withPattern(args[1], compileRegexp, func(re *regexp.Regexp, s string) (bool, error) { return re.MatchString(s), nil })
	if err != nil {
		return nil, err
	}
	return typedCall(name, boolean, run, args, text)
}

func checkGroup(re *regexp.Regexp, group int64) error {
	if group < 0 || group > int64(re.NumSubexp()) {
		return errorf("INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX", "the pattern has no group %d", group)
	}
	return nil
}

func regexpExtract(name string, args []*node) (*node, error) {
	get, err := compiled(args[1], compileRegexp)
	if err != nil {
		return nil, err
	}
	return typedCall(name, text, check3(func(s, pattern string, group int64) (string, error) {
		re, err := get(pattern)
		if err != nil {
			return "", err
		}
		groups := re.FindStringSubmatch(s)
		if groups == nil {
			return "", nil
		}
		if err := checkGroup(re, group); err != nil {
			return "", err
		}
		return groups[group], nil
	}), args, text, text, integer)
}

func regexpReplace(name string, args []*node) (*node, error) {
	get, err := compiled(args[1], compileRegexp)
	if err != nil {
		return nil, err
	}
	return typedCall(name, text, check3(func(s, pattern, replacement string) (string, error) {
		re, err := get(pattern)
		if err == nil {
			replacement, err = goTemplate(re, replacement)
		}
		if err != nil {
			return "", err
		}
		checkGrowth(re, s, replacement)
		return re.ReplaceAllString(s, replacement), nil
	}), args, text)
}

// checkGrowth refuses a replacement whose result may be too large, before it is
// allocated. It takes each group for as long as the whole match.
func checkGrowth(re *regexp.Regexp, s, template string) {
	if (len(s)+1)*(len(template)+1) <= math.MaxInt32 {
		return
	}
	size, groups := 0, strings.Count(template, "${")
	re.ReplaceAllStringFunc(s, func(match string) string {
		size += len(template) + groups*len(match)
		arrays.Offset(size)
		return ""
	})
}

// goTemplate translates a replacement in Java's syntax, where $1x is group 1 and
// then x, and a backslash quotes the next character.
func goTemplate(re *regexp.Regexp, java string) (string, error) {
	if !strings.ContainsAny(java, `$\`) {
		return java, nil
	}
	var out strings.Builder
	for in := (scanner{rest: java}); in.rest != ""; {
		if in.accept('$') {
			group := in.number(1, 1)
			for countDigits(in.rest) > 0 && checkGroup(re, group*10+int64(in.rest[0]-'0')) == nil {
				group = group*10 + in.number(1, 1)
			}
			if in.bad || checkGroup(re, group) != nil {
				return "", errorf("INVALID_REGEXP_REPLACE", `$ must be followed by the number of a group; write \\$ for a dollar sign`)
			}
			fmt.Fprintf(&out, "${%d}", group)
			continue
		}
		if in.accept('\\') && in.rest == "" {
			return "", errorf("INVALID_REGEXP_REPLACE", "the replacement must not end with a backslash")
		}
		out.WriteString(strings.ReplaceAll(in.rest[:1], "$", "$$"))
		in.rest = in.rest[1:]
	}
	return out.String(), nil
}
