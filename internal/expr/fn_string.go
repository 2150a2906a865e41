package expr

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/siltlake/silt/internal/arrays"
)

// Positions and lengths count characters, and positions start at 1.

func runeCount(s string) int64 { return int64(utf8.RuneCountInString(s)) }

// skip returns where s goes on after n characters.
func skip(s string, n int64) int {
	for i := range s {
		if n--; n < 0 {
			return i
		}
	}
	return len(s)
}

// upper and lower use Unicode's full mappings, as Spark does: ß becomes SS.
func upper(s string) string {
	if isASCII(s) {
		return strings.ToUpper(s)
	}
	return cases.Upper(language.Und).String(s)
}

func lower(s string) string {
	if isASCII(s) {
		return strings.ToLower(s)
	}
	return cases.Lower(language.Und).String(s)
}

// bytesOrText returns BINARY if all the nodes are, and otherwise STRING.
func bytesOrText(nodes ...*node) arrow.DataType {
	if slices.ContainsFunc(nodes, func(n *node) bool { return familyOf(n.typ) != binaries }) {
		return text
	}
	return binary
}

func length(name string, args []*node) (*node, error) {
	if bytesOrText(args[0]) == binary {
		return typedCall(name, integer, map1(func(s string) int64 { return int64(len(s)) }), args, binary)
	}
	return typedCall(name, integer, map1(runeCount), args, text)
}

func substringOf(name string, args []*node) (*node, error) {
	t, run := bytesOrText(args[0]), map3(substring)
	if t == binary {
		run = map3(func(s string, pos, n int64) string {
			size := int64(len(s))
			start, end := substringRange(pos, n, func() int64 { return size })
			return s[min(start, size):min(end, size)]
		})
	}
	return typedCall(name, t, run, args, t, integer)
}

// substringRange resolves a position that counts from the end if it is negative.
func substringRange(pos, n int64, size func() int64) (start, end int64) {
	if start = max(pos-1, 0); pos < 0 {
		start = size() + pos
	}
	return max(start, 0), max(start+n, start, 0)
}

func substring(s string, pos, n int64) string {
	start, end := substringRange(pos, n, func() int64 { return runeCount(s) })
	s = s[skip(s, start):]
	return s[:skip(s, end-start)]
}

func right(s string, n int64) string { return s[skip(s, runeCount(s)-max(n, 0)):] }

// trimmer builds f(s), which removes spaces, and f(characters, s).
func trimmer(trim func(s, characters string) string) builder {
	return func(name string, args []*node) (*node, error) {
		run := map1(func(s string) string { return trim(s, " ") })
		if len(args) == 2 {
			run = map2(func(characters, s string) string { return trim(s, characters) })
		}
		return typedCall(name, text, run, args, text)
	}
}

// padding returns s cut to n characters, and what would bring it up to n.
func padding(s string, n int64, pad string) (kept, filler string) {
	missing, each := n-runeCount(s), runeCount(pad)
	if missing <= 0 || each == 0 {
		return s[:skip(s, n)], ""
	}
	arrays.Offset(int(missing / each * int64(len(pad))))
	return s, strings.Repeat(pad, int(missing/each)) + pad[:skip(pad, missing%each)]
}

func leftPad(s string, n int64, pad string) string {
	s, filler := padding(s, n, pad)
	return filler + s
}

func rightPad(s string, n int64, pad string) string {
	s, filler := padding(s, n, pad)
	return s + filler
}

// position returns where sub first occurs at or after from, or 0.
func position(sub, s string, from int64) int64 {
	if from < 1 || sub == "" {
		return int64(one(from >= 1))
	}
	s = s[skip(s, from-1):]
	if at := strings.Index(s, sub); at >= 0 {
		return from + runeCount(s[:at])
	}
	return 0
}

func replace(s, old, replacement string) string {
	if old == "" {
		return s
	}
	if growth := len(replacement) - len(old); len(s)*(1+growth) > math.MaxInt32 {
		arrays.Offset(len(s) + strings.Count(s, old)*growth)
	}
	return strings.ReplaceAll(s, old, replacement)
}

// joined is [strings.Join], but refuses a result that is too large before it allocates.
func joined(pieces []string, separator string) string {
	size := len(separator) * (len(pieces) - 1)
	for _, piece := range pieces {
		size += len(piece)
	}
	arrays.Offset(size)
	return strings.Join(pieces, separator)
}

func splitPart(s, separator string, n int64) (string, error) {
	if n == 0 {
		return "", errorf("INVALID_INDEX_OF_ZERO", "parts are counted from 1")
	}
	pieces := []string{s}
	if separator != "" {
		pieces = strings.Split(s, separator)
	}
	if n--; n < 0 {
		n += int64(len(pieces)) + 1
	}
	if n < 0 || n >= int64(len(pieces)) {
		return "", nil
	}
	return pieces[n], nil
}

func allStrings(c *call) []vector[string] {
	vectors := make([]vector[string], len(c.args))
	for i := range vectors {
		vectors[i] = argument[string](c, i)
	}
	return vectors
}

func concat(args []*node) (*node, error) {
	t := bytesOrText(args...)
	return typedCall("concat", t, func(c *call) (arrow.Array, error) {
		vectors, pieces := allStrings(c), make([]string, len(c.args))
		return eachValid(c, func(row int) (string, error) {
			for i, v := range vectors {
				pieces[i] = v.at(row)
			}
			return joined(pieces, ""), nil
		})
	}, args, t)
}

// concatWith builds concat_ws, which skips nulls.
func concatWith(name string, args []*node) (*node, error) {
	return typedCall(name, text, func(c *call) (arrow.Array, error) {
		vectors := allStrings(c)
		var pieces []string
		return each(c, func(row int) (string, error) {
			pieces = pieces[:0]
			for i, v := range vectors {
				if c.args[i].IsValid(row & v.mask) {
					pieces = append(pieces, v.at(row))
				} else if i == 0 {
					return "", errNull
				}
			}
			return joined(pieces[1:], pieces[0]), nil
		})
	}, args, text)
}

func sha2(s string, bits int64) (string, error) {
	var h hash.Hash
	switch bits {
	case 224:
		h = sha256.New224()
	case 0, 256:
		h = sha256.New()
	case 384:
		h = sha512.New384()
	case 512:
		h = sha512.New()
	default:
		return "", errNull
	}
	h.Write([]byte(s))
	return hex.EncodeToString(h.Sum(nil)), nil
}
