package layout

import "math/bits"

// spread moves the bits of a coordinate n places apart. The place of a point on the Z-order curve
// is its spread coordinates, each shifted one further than the last.
func spread(coordinate uint64, n int) (out uint64) {
	for i := range bits.Len64(coordinate) {
		out |= coordinate >> i & 1 << (i * n)
	}
	return out
}

// A hilbert turns places on the Z-order curve into places on the Hilbert curve, which never jumps,
// so that any stretch of it fits a small box.
//
// Both visit the 2ⁿ halves of a cube one after another, and each half in the same way. The Hilbert
// curve does so in the order of a Gray code, mirrored and turned so that each half begins where
// the last one ended. That orientation is the state of a machine which reads n bits at a time. See
// C. Hamilton, "Compact Hilbert Indices", 2006.
type hilbert struct {
	n     int
	steps []uint16 // by state<<n | half: the next state<<n | the half's place
}

func newHilbert(n int) *hilbert {
	mask := uint(1)<<n - 1
	turn := func(corner uint, by int) uint { return (corner<<(by%n) | corner>>(n-by%n)) & mask }
	gray := func(i uint) uint { return i ^ i>>1 }
	h := &hilbert{n, make([]uint16, n<<(2*n))}
	for state := range uint(n) << n {
		axis, entry := int(state>>n), state&mask
		for place := range mask + 1 {
			nextAxis, nextEntry := axis+1, entry
			if place > 0 {
				nextAxis += bits.TrailingZeros(^((place - 1) | 1))
				nextEntry ^= turn(gray((place-1)&^1), axis+1)
			}
			half := turn(gray(place), axis+1) ^ entry
			h.steps[state<<n|half] = uint16((uint(nextAxis%n)<<n|nextEntry)<<n | place)
		}
	}
	return h
}

// convert takes points with coordinates of so many bits.
func (h *hilbert) convert(places []uint64, coordinateBits int) {
	mask, states := uint64(1)<<h.n-1, make([]uint16, len(places))
	for shift := uint((coordinateBits - 1) * h.n); int(shift) >= 0; shift -= uint(h.n) {
		for i, place := range places {
			half := place >> (shift % 64) & mask
			step := h.steps[uint64(states[i])|half]
			states[i], places[i] = step&^uint16(mask), place^(half^uint64(step)&mask)<<(shift%64)
		}
	}
}
