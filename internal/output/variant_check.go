package output

import (
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/variant"
)

const maxVariantDepth = 1000

var (
	errVariantDepth   = fmt.Errorf("it is nested more than %d deep", maxVariantDepth)
	errVariantCut     = errors.New("it is cut short")
	errVariantOverlap = errors.New("its values overlap")
)

// checkVariant guards the library's decoder, which recurses to any depth, and decodes
// shared bytes as often as they are referred to: at each level, that can double the work.
// It returns what is left of room once the bytes of every value are taken from it.
func checkVariant(value []byte, depth, room int) (int, error) {
	if len(value) == 0 {
		return 0, errVariantCut
	}
	// number reads zero beyond the end, which the sizes then fail to fit.
	number := func(at, size int) (n int) {
		for i := 0; i < size && at+i < len(value); i++ {
			n |= int(value[at+i]) << (8 * i)
		}
		return n
	}
	head, size := int(value[0]>>2), 1
	offsetSize, members, offsets := head&3+1, 0, 0
	switch basic := variant.BasicType(value[0] & 3); basic {
	case variant.BasicShortString:
		size += head
	case variant.BasicPrimitive:
		if t := variant.PrimitiveType(head); t == variant.PrimitiveString || t == variant.PrimitiveBinary {
			size += 4 + number(1, 4)
		}
	default:
		if depth == maxVariantDepth {
			return 0, errVariantDepth
		}
		countSize, idSize := head>>2&1*3+1, 0
		if basic == variant.BasicObject {
			countSize, idSize = head>>4&1*3+1, head>>2&3+1
		}
		members = number(1, countSize)
		offsets = 1 + countSize + members*idSize
		size = offsets + (members+1)*offsetSize
	}
	if size > len(value) {
		return 0, errVariantCut
	}
	if room -= size; room < 0 {
		return 0, errVariantOverlap
	}
	for i := range members {
		start := min(size+number(offsets+i*offsetSize, offsetSize), len(value))
		var err error
		if room, err = checkVariant(value[start:], depth+1, room); err != nil {
			return 0, err
		}
	}
	return room, nil
}
