package dataset

import (
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// TPC-H's calendar, in days since 1970.
const (
	firstOrderDay = 8035  // 1992-01-01
	lastOrderDay  = 10440 // 1998-08-02
	currentDay    = 9298  // 1995-06-17
)

var (
	money = &arrow.Decimal128Type{Precision: 15, Scale: 2}

	lineitemSchema = arrow.NewSchema([]arrow.Field{
		field("l_orderkey", arrow.PrimitiveTypes.Int64),
		field("l_partkey", arrow.PrimitiveTypes.Int64),
		field("l_suppkey", arrow.PrimitiveTypes.Int64),
		field("l_linenumber", arrow.PrimitiveTypes.Int32),
		field("l_quantity", money),
		field("l_extendedprice", money),
		field("l_discount", money),
		field("l_tax", money),
		field("l_returnflag", arrow.BinaryTypes.String),
		field("l_linestatus", arrow.BinaryTypes.String),
		field("l_shipdate", arrow.FixedWidthTypes.Date32),
		field("l_commitdate", arrow.FixedWidthTypes.Date32),
		field("l_receiptdate", arrow.FixedWidthTypes.Date32),
		field("l_shipinstruct", arrow.BinaryTypes.String),
		field("l_shipmode", arrow.BinaryTypes.String),
		field("l_comment", arrow.BinaryTypes.String),
	}, nil)

	shipInstructions = []string{"DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"}
	shipModes        = []string{"REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"}
	returnFlags      = []string{"R", "A"}
)

// LineitemRows is the size of TPC-H's lineitem at scale 1, rounded.
const LineitemRows = 6_000_000

// OrderKey returns the key of the order with the given index. As in TPC-H, keys
// ascend and use 8 of every 32 numbers. An order has four rows on average.
func OrderKey(order int) int64 { return int64(order/8*32 + order%8 + 1) }

// Lineitem has the columns, types and distributions of TPC-H's lineitem, at the
// scale that the number of rows implies. It is not dbgen's data.
func Lineitem(rows int) Dataset { return sample(rows, rows, func(int) fate { return original }) }

// Parts returns the highest part key in [Lineitem].
func Parts(rows int) int { return max(rows/30, 200) }

// ShipDay returns the day before which about so many percent of [Lineitem] are shipped. It is
// further out in the first and last 2%, where shipping starts up and tails off.
func ShipDay(percent int) int64 {
	const meanDelay = 61
	return int64(firstOrderDay + meanDelay + (lastOrderDay-firstOrderDay+1)*percent/100)
}

// Upserts has one in every few rows of [Lineitem], each with another supplier. A tenth of them
// have a line number that their order lacks.
func Upserts(rows, every int) Dataset {
	return sample(rows, rows/every, func(row int) fate { return fateOf(row, every) })
}

// Replaced has the rows of [Lineitem] that [Upserts] has the keys of.
func Replaced(rows, every int) Dataset {
	return sample(rows, rows/every-rows/every/10, func(row int) fate {
		if fateOf(row, every) == changed {
			return original
		}
		return omitted
	})
}

// A fate is what a sample does with a row.
type fate int

const (
	omitted fate = iota
	original
	changed
	added
)

func fateOf(row, every int) fate {
	switch {
	case row%every != 0:
		return omitted
	case row/every%10 == 9:
		return added
	}
	return changed
}

// sample has the first n rows that are not omitted from a lineitem of so many rows.
func sample(rows, n int, fateOf func(row int) fate) Dataset {
	parts, suppliers := Parts(rows), max(rows/600, 10)
	return Dataset{Schema: lineitemSchema, Rows: n, start: func(b *array.RecordBuilder, r *rand.Rand) func() {
		long := func(i int, v int64) { b.Field(i).(*array.Int64Builder).Append(v) }
		cents := func(i, v int) { b.Field(i).(*array.Decimal128Builder).Append(decimal128.FromI64(int64(v))) }
		date := func(i, v int) { b.Field(i).(*array.Date32Builder).Append(arrow.Date32(v)) }
		str := func(i int, v string) { b.Field(i).(*array.StringBuilder).Append(v) }

		order, line, lines, ordered := -1, 0, 0, 0
		row := 0
		next := func(f fate) {
			if line == lines {
				order, line, lines = order+1, 0, between(r, 1, 7)
				ordered = between(r, firstOrderDay, lastOrderDay)
			}
			line++
			part, quantity := between(r, 1, parts), between(r, 1, 50)
			supplier := (part+r.IntN(4)*(suppliers/4+(part-1)/suppliers))%suppliers + 1
			price := 90000 + part/10%20001 + 100*(part%1000)
			shipped := ordered + between(r, 1, 121)
			received := shipped + between(r, 1, 30)
			flag, status := "N", "O"
			if received <= currentDay {
				flag = pick(r, returnFlags)
			}
			if shipped <= currentDay {
				status = "F"
			}

			// Every number is drawn, in this order, whether or not the row is kept.
			discount, tax, committed := between(r, 0, 10), between(r, 0, 8), ordered+between(r, 30, 90)
			instruction, mode, comment := pick(r, shipInstructions), pick(r, shipModes), text(r, 10, 43)
			number := line
			switch f {
			case omitted:
				return
			case added:
				number += 10
				fallthrough
			case changed:
				supplier++
			}

			long(0, OrderKey(order))
			long(1, int64(part))
			long(2, int64(supplier))
			b.Field(3).(*array.Int32Builder).Append(int32(number))
			cents(4, quantity*100)
			cents(5, quantity*price)
			cents(6, discount)
			cents(7, tax)
			str(8, flag)
			str(9, status)
			date(10, shipped)
			date(11, committed)
			date(12, received)
			str(13, instruction)
			str(14, mode)
			str(15, comment)
		}
		return func() {
			for f := omitted; f == omitted; row++ {
				f = fateOf(row)
				next(f)
			}
		}
	}}
}
