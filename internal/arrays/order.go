package arrays

import "math"

// Search sets places[i] to the number of sorted bounds that are not above values[i].
//
// It halves the ranges of all values together and without a branch, so that the processor neither
// guesses nor waits for one comparison before it starts the next.
func Search[T uint64 | string](bounds, values []T, places []int32) {
	places = places[:len(values)]
	clear(places)
	for n := int32(len(bounds)) + 1; n > 1; n -= n / 2 {
		half := n / 2
		middle := bounds[half-1:]
		for i, v := range values {
			var up int32
			if middle[places[i]] <= v {
				up = 1
			}
			places[i] += half & -up
		}
	}
}

// FloatKey maps floats to integers in SQL's order: the two zeros are equal, and
// every NaN is one value above infinity.
func FloatKey(v float64) int64 {
	const nan = 0x7ff0_0000_0000_0001
	b := int64(math.Float64bits(v))
	size, sign := b&math.MaxInt64, b>>63
	key := (size ^ sign) - sign
	if size >= nan {
		key = nan
	}
	return key
}
