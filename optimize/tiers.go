package optimize

import (
	"cmp"
	"slices"

	"github.com/siltlake/silt/layout"
)

// A unit is files that are rewritten together or not at all: a cube, or a file by itself.
type unit struct {
	files []*file
	bytes int64
	size  int64 // by which it is compared with others
	due   bool  // it is worth rewriting even alone
}

// tiered returns the units that are to be merged: those that are due, and the most of the others
// of which the largest is tiny or no larger than all the rest together.
//
// Each unit that is left is so larger than all smaller ones together. A table has only about
// log₂ of its size many, and since each merge at least doubles a unit, a row is rewritten as often.
func tiered(units []*unit, tinyBytes int64) []*unit {
	var (
		settled    []*unit
		sum, limit int64 = 0, -1
	)
	for _, u := range units {
		if u.due {
			sum += u.size
		} else {
			settled = append(settled, u)
		}
	}
	slices.SortStableFunc(settled, func(a, b *unit) int { return cmp.Compare(a.size, b.size) })
	for _, u := range settled {
		if u.size <= sum || u.bytes <= tinyBytes {
			limit = u.size
		}
		sum += u.size
	}
	return slices.DeleteFunc(units, func(u *unit) bool { return !u.due && u.size > limit })
}

// chooseSmall returns the files of a partition that are to be compacted.
func chooseSmall(files []*file, target int64, full bool) []*unit {
	var units []*unit
	for _, f := range files {
		if bytes := f.liveBytes(); bytes < target/2 || f.thinned() {
			units = append(units, &unit{files: []*file{f}, bytes: bytes, size: bytes, due: f.thinned() && !f.fresh})
		}
	}
	if full {
		return units
	}
	return tiered(units, target/16)
}

// chooseCubes returns the files and cubes of a partition that are to be put in order. They are
// compared by their rows, whose number does not change on the way as their bytes do.
func chooseCubes(files []*file, order layout.Order, target, cubeSize int64, full bool) []*unit {
	var loose, cubes []*unit
	byID := map[string]*unit{}
	for _, f := range files {
		id := order.CubeOf(f.Add)
		u := byID[id]
		switch {
		case id == "" && f.ClusteringProvider != "" && !order.Z && !full:
			continue // it is in another order, which changing the columns is not meant to undo
		case id == "":
			u = &unit{due: true}
			loose = append(loose, u)
		case u == nil:
			u = &unit{}
			byID[id], cubes = u, append(cubes, u)
		}
		u.files, u.bytes, u.size = append(u.files, f), u.bytes+f.liveBytes(), u.size+f.rows
		u.due = u.due || full && !f.fresh && f.deletedRows() > 0
	}
	// A cube that is full gains nothing by being written again, unless it sheds deleted rows.
	cubes = slices.DeleteFunc(cubes, func(u *unit) bool { return u.bytes > cubeSize/2 && !u.due })
	if full {
		return append(loose, cubes...)
	}
	return tiered(append(loose, cubes...), target/128)
}

// pack adds groups of up to a step's size for some units of one partition.
func (p *plan) pack(units []*unit) {
	for len(units) > 0 {
		g, n := &group{sorted: len(p.order.Columns) > 0}, 0
		for size := int64(0); n < len(units); n++ {
			for _, f := range units[n].files {
				size += p.weight(f)
			}
			if n > 0 && size > p.stepSize {
				break
			}
			g.files = append(g.files, units[n].files...)
		}
		if n > 1 || units[0].due {
			p.groups = append(p.groups, g)
		}
		units = units[n:]
	}
}
