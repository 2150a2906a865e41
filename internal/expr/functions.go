package expr

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/sqlparse"
)

// A function is an entry of the registry.
type function struct {
	fewest, most int
	defaults     []any // for the last parameters
	build        builder
	clock        bool // its argument is the time of compiling
}

// A builder checks the arguments of a call and returns its node.
type builder func(name string, args []*node) (*node, error)

const many = math.MaxInt

// registry returns every function by name.
var registry = sync.OnceValue(func() map[string]function { return byAlias(functions()) })

func byAlias(entries map[string]function) map[string]function {
	byName := map[string]function{}
	for names, f := range entries {
		for name := range strings.FieldsSeq(names) {
			byName[name] = f
		}
	}
	return byName
}

// functions has one entry for each function, under its name and its aliases.
func functions() map[string]function {
	return map[string]function{
		// Nulls and conditions.
		"coalesce":   special(1, many, unnamed(coalesce)),
		"nvl ifnull": special(2, 2, unnamed(coalesce)),
		"nvl2":       special(3, 3, unnamed(func(a []*node) (*node, error) { return choose([]*node{isNull(a[0]), a[2], a[1]}) })),
		"nullif":     special(2, 2, unnamed(nullIf)),
		"if":         special(3, 3, unnamed(choose)),
		"isnull":     special(1, 1, unnamed(func(a []*node) (*node, error) { return isNull(a[0]), nil })),
		"isnotnull":  special(1, 1, unnamed(func(a []*node) (*node, error) { return not(isNull(a[0])), nil })),
		"isnan":      special(1, 1, isNaN),
		"greatest":   special(2, many, extreme(greater)),
		"least":      special(2, many, extreme(less)),

		// Casts.
		"boolean tinyint smallint int bigint float double string binary date timestamp": special(1, 1, castByName),

		// Numbers.
		"abs":          special(1, 1, absolute),
		"round":        special(2, 2, round(halfUp)).or(0),
		"bround":       special(2, 2, round(halfEven)).or(0),
		"floor":        special(1, 1, toWhole(floor)),
		"ceil ceiling": special(1, 1, toWhole(ceiling)),
		"mod":          special(2, 2, byOperator("%", false)),
		"pmod":         special(2, 2, unnamed(positiveRemainder)),
		"try_add":      special(2, 2, byOperator("+", true)),
		"try_subtract": special(2, 2, byOperator("-", true)),
		"try_multiply": special(2, 2, byOperator("*", true)),
		"try_divide":   special(2, 2, byOperator("/", true)),
		"try_mod":      special(2, 2, byOperator("%", true)),
		"sign signum":  fixed(double, map1(signum), double),
		"sqrt":         fixed(double, map1(math.Sqrt), double),
		"exp":          fixed(double, map1(math.Exp), double),
		"power pow":    fixed(double, map2(power), double, double),
		"ln":           fixed(double, check1(logarithm), double),
		"log":          special(1, 2, logWithBase),
		"rand random":  special(0, 0, volatile(double, rand.Float64)),

		// Strings.
		"length len char_length character_length": special(1, 1, length),

		"octet_length":     fixed(integer, map1(func(s string) int64 { return int64(len(s)) }), text),
		"upper ucase":      fixed(text, map1(upper), text),
		"lower lcase":      fixed(text, map1(lower), text),
		"concat":           special(1, many, unnamed(concat)),
		"concat_ws":        special(1, many, concatWith),
		"substring substr": special(3, 3, substringOf).or(math.MaxInt32),
		"left":             fixed(text, map2(func(s string, n int64) string { return substring(s, 1, n) }), text, integer),
		"right":            fixed(text, map2(right), text, integer),
		"trim":             special(1, 2, trimmer(strings.Trim)),
		"ltrim":            special(1, 2, trimmer(strings.TrimLeft)),
		"rtrim":            special(1, 2, trimmer(strings.TrimRight)),
		"lpad":             fixed(text, map3(leftPad), text, integer, text).or(" "),
		"rpad":             fixed(text, map3(rightPad), text, integer, text).or(" "),
		"instr":            fixed(integer, map2(func(s, sub string) int64 { return position(sub, s, 1) }), text, text),
		"locate position":  fixed(integer, map3(position), text, text, integer).or(1),
		"replace":          fixed(text, map3(replace), text, text, text).or(""),
		"split_part":       fixed(text, check3(splitPart), text, text, integer),
		"startswith":       special(2, 2, startsWith),
		"endswith":         fixed(boolean, map2(strings.HasSuffix), text, text),
		"contains":         fixed(boolean, map2(strings.Contains), text, text),
		"like":             special(3, 3, like).or(`\`),
		"ilike":            special(3, 3, like).or(`\`),
		"regexp_extract":   special(3, 3, regexpExtract).or(1),
		"regexp_replace":   special(3, 3, regexpReplace),
		"md5":              fixed(text, map1(func(s string) string { h := md5.Sum([]byte(s)); return hex.EncodeToString(h[:]) }), binary),
		"sha2":             fixed(text, check2(sha2), binary, integer),

		"rlike regexp regexp_like": special(2, 2, regexpLike),

		// Dates and timestamps.
		"current_timestamp now": {build: unnamed(func(a []*node) (*node, error) { return a[0], nil }), clock: true},
		"current_date curdate":  {build: unnamed(func(a []*node) (*node, error) { return cast(a[0], date, false) }), clock: true},

		"year":               rising(dateField(time.Time.Year)),
		"quarter":            dateField(quarter),
		"month":              dateField(time.Time.Month),
		"day dayofmonth":     dateField(time.Time.Day),
		"dayofweek":          dateField(dayOfWeek),
		"weekday":            dateField(weekday),
		"dayofyear":          dateField(time.Time.YearDay),
		"weekofyear":         dateField(weekOfYear),
		"hour":               clockField(time.Time.Hour),
		"minute":             clockField(time.Time.Minute),
		"second":             clockField(time.Time.Second),
		"date_part datepart": special(2, 2, datePart),
		"date_add dateadd":   rising(fixed(date, check2(addInts), date, integer)),
		"date_sub":           fixed(date, check2(subtractInts), date, integer),
		"datediff date_diff": fixed(integer, check2(subtractInts), date, date),
		"add_months":         fixed(date, check2(addMonthsToDate), date, integer),
		"last_day":           rising(fixed(date, map1(lastDay), date)),
		"make_date":          fixed(date, check3(dateFromParts), integer, integer, integer),
		"date_trunc":         rising(special(2, 2, truncateTimestamp)),
		"trunc":              rising(special(2, 2, truncateDate)),
		"timestampadd":       special(3, 3, timestampAdd),
		"timestampdiff":      special(3, 3, timestampDiff),
		"date_format":        special(2, 2, dateFormat),
		"to_date":            special(1, 2, parseAs(date, false)),
		"to_timestamp":       special(1, 2, parseAs(timestamp, false)),
		"to_timestamp_ntz":   special(1, 2, parseAs(timestampNTZ, false)),
		"try_to_timestamp":   special(1, 2, parseAs(timestamp, true)),
		"unix_timestamp":     special(2, 2, unixTimestamp).or(defaultPattern),
		"unix_seconds":       sinceEpoch(microsPerSecond),
		"unix_millis":        sinceEpoch(1000),
		"unix_micros":        sinceEpoch(1),
		"timestamp_seconds":  special(1, 1, fromSeconds),
		"timestamp_millis":   afterEpoch(1000),
		"timestamp_micros":   afterEpoch(1),
		"from_utc_timestamp": special(2, 2, changeZone(func(t time.Time, z *time.Location) time.Time { return wallClock(t.In(z)) })),
		"to_utc_timestamp":   special(2, 2, changeZone(inZone)),

		// Arrays and maps.
		"array":            special(0, many, makeArray),
		"map":              special(0, many, makeMap),
		"struct":           special(1, many, unnamedStruct),
		"named_struct":     special(2, many, namedStruct),
		"size cardinality": special(1, 1, size),
		"array_contains":   special(2, 2, arrayContains),
		"element_at":       special(2, 2, elementAt(false)),
		"try_element_at":   special(2, 2, elementAt(true)),
	}
}

// special describes a function whose builder works out its types.
func special(fewest, most int, build builder) function {
	return function{fewest: fewest, most: most, build: build}
}

// fixed describes a function with one signature, which is null if any argument is.
func fixed(result arrow.DataType, run kernel, params ...arrow.DataType) function {
	return special(len(params), len(params), func(name string, args []*node) (*node, error) {
		return typedCall(name, result, run, args, params...)
	})
}

// or gives the last parameters defaults: ints or strings.
func (f function) or(defaults ...any) function {
	f.fewest, f.defaults = f.fewest-len(defaults), defaults
	return f
}

// rising marks a function as monotone in each argument.
func rising(f function) function {
	build := f.build
	f.build = func(name string, args []*node) (*node, error) {
		n, err := build(name, args)
		if err == nil {
			n.monotone = n.op == opCall
		}
		return n, err
	}
	return f
}

func unnamed(build func([]*node) (*node, error)) builder {
	return func(_ string, args []*node) (*node, error) { return build(args) }
}

// castArguments converts args in place. The last type serves for any beyond.
func castArguments(args []*node, params ...arrow.DataType) (err error) {
	for i, arg := range args {
		if args[i], err = implicitCast(arg, params[min(i, len(params)-1)]); err != nil {
			return err
		}
	}
	return nil
}

func typedCall(name string, result arrow.DataType, run kernel, args []*node, params ...arrow.DataType) (*node, error) {
	if err := castArguments(args, params...); err != nil {
		return nil, err
	}
	return callNode(name, result, run, args...).finish(), nil
}

func (b *binder) call(name string, operands []sqlparse.Expr) (*node, error) {
	f, ok := registry()[name]
	if !ok {
		return nil, errorf("UNRESOLVED_ROUTINE", "there is no function %s%s", quoteName(name), didYouMean(name, sortedKeys(registry())))
	}
	if n := len(operands); n < f.fewest || n > f.most {
		return nil, errorf("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", "%s takes %s, not %d", name, f.arity(), n)
	}
	args, err := b.bindAll(operands...)
	if err != nil {
		return nil, err
	}
	if name == "like" || name == "ilike" {
		if b.subjects == nil {
			b.subjects = map[sqlparse.Expr]*node{}
		}
		b.subjects[operands[0]] = args[0]
	}
	for _, value := range f.defaults[min(len(args)-f.fewest, len(f.defaults)):] {
		n, err := parameter(value)
		if err != nil {
			return nil, err
		}
		args = append(args, n)
	}
	if f.clock {
		args = append(args, constantOf(timestamp, b.now.UnixMicro()))
	}
	return f.build(name, args)
}

func (f function) arity() string {
	switch {
	case f.most == many:
		return fmt.Sprintf("%d or more arguments", f.fewest)
	case f.most > f.fewest:
		return fmt.Sprintf("%d to %d arguments", f.fewest, f.most)
	case f.most == 1:
		return "1 argument"
	}
	return fmt.Sprintf("%d arguments", f.most)
}

func textArgument(n *node, what string) (string, error) {
	if familyOf(n.typ) != texts || !n.isConstant() || n.isNull() {
		return "", errorf("DATATYPE_MISMATCH.NON_FOLDABLE_INPUT", "%s must be a constant string, not %.200s", what, n)
	}
	return valueOf[string](n.value, 0), nil
}

// wordArgument is [textArgument] in upper case.
func wordArgument(n *node, what string) (string, error) {
	s, err := textArgument(n, what)
	return strings.ToUpper(s), err
}

func castByName(name string, args []*node) (*node, error) {
	return explicitCast(args[0], typesByName[strings.ToUpper(name)], false)
}

func volatile[R scalar](result arrow.DataType, next func() R) builder {
	return func(name string, _ []*node) (*node, error) {
		n := callNode(name, result, func(c *call) (arrow.Array, error) {
			return each(c, func(int) (R, error) { return next(), nil })
		})
		n.volatile = true
		return n.finish(), nil
	}
}

func nullIf(args []*node) (*node, error) {
	same, err := compare("=", args[0], args[1])
	if err = cmp.Or(err, reusable(args[0])); err != nil {
		return nil, err
	}
	return choose([]*node{same, null(args[0].typ), args[0]})
}

// extreme builds greatest or least, which skip nulls.
func extreme(wins ordering) builder {
	return func(name string, args []*node) (*node, error) {
		t, err := unify(args)
		if err != nil {
			return nil, err
		}
		if !orderable(t) {
			return nil, unexpectedType(args[0], "values that can be compared")
		}
		return callNode(name, t, func(c *call) (arrow.Array, error) {
			all, err := arrays.Concat(c.args)
			if err != nil {
				return nil, err
			}
			defer all.Release()
			valid, compare := arrays.Valid(all), comparatorOf(all, all)
			best, start := slices.Repeat([]int32{-1}, c.n), 0
			for _, a := range c.args {
				mask := rowMask(a)
				for row, sofar := range best {
					if i := start + row&mask; valid.Get(i) && (sofar < 0 || wins.has(compare(i, int(sofar)))) {
						best[row] = int32(i)
					}
				}
				start += a.Len()
			}
			return arrays.Take(all, best), nil
		}, args...).finish(), nil
	}
}
