package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jedib0t/go-pretty/v6/text"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/optimize"
	"github.com/siltlake/silt/table"
)

const (
	pipedWidth     = 80
	narrowestWidth = 40
	overlapRows    = 32 // beyond which files share a row
)

// A drawing holds the flags by which 'silt files' draws instead of listing.
type drawing struct {
	cmd    *cobra.Command
	sizes  bool
	column string
	where  table.Expr
}

func newDrawing(cmd *cobra.Command) *drawing {
	d := &drawing{cmd: cmd}
	cmd.Flags().BoolVar(&d.sizes, "sizes", false, "draw a histogram of the files' sizes")
	cmd.Flags().Func("overlap", "draw each file's range of `COLUMN`", func(s string) error {
		if d.column = strings.TrimSpace(s); d.column == "" {
			return errors.New("the name is empty")
		}
		return nil
	})
	complete(cmd, "overlap", completeColumns)
	addCheck(cmd, func() error {
		if d.wanted() && slices.ContainsFunc(printerFlags, cmd.Flags().Changed) {
			return errors.New("--sizes and --overlap draw text; leave out --format, --output and --raw")
		}
		return nil
	})
	return d
}

func (d *drawing) wanted() bool { return d.sizes || d.column != "" }

func (d *drawing) draw(snap *table.Snapshot) error {
	ctx, width := d.cmd.Context(), drawingWidth()
	var pictures []string
	if d.sizes {
		sizes, err := optimize.FileSizes(ctx, snap, d.where)
		if err != nil {
			return err
		}
		pictures = append(pictures, drawSizes(sizes, width))
	}
	if d.column != "" {
		overlap, err := optimize.ColumnOverlap(ctx, snap, d.column, d.where)
		if err != nil {
			return err
		}
		pictures = append(pictures, drawOverlap(overlap, width))
	}
	_, err := io.WriteString(d.cmd.OutOrStdout(), strings.Join(pictures, "\n"))
	return err
}

// drawingWidth returns COLUMNS if that is set, and otherwise the terminal's width.
func drawingWidth() int {
	width, err := strconv.Atoi(os.Getenv("COLUMNS"))
	if err != nil || width <= 0 {
		width, _, err = term.GetSize(int(os.Stdout.Fd()))
	}
	if err != nil || width <= 0 {
		return pipedWidth
	}
	return min(max(width, narrowestWidth), 1000)
}

func drawSizes(s optimize.Sizes, width int) string {
	if s.Files == 0 {
		return "No files.\n"
	}
	var most int64
	for _, c := range s.Classes {
		most = max(most, c.Files)
	}
	var b strings.Builder
	for _, c := range s.Classes {
		label := fmt.Sprintf("< %10s %*d ", byteSize(c.To), len(fmt.Sprint(most)), c.Files)
		cells := (c.Files*int64(width-len(label)) + most - 1) / most // at least one for any file
		b.WriteString(strings.TrimRight(label+strings.Repeat("█", int(cells)), " ") + "\n")
		if c.To == s.Target {
			b.WriteString("── target " + strings.Repeat("─", width-len("-- target ")) + "\n")
		}
	}
	return b.String() + wrap(fmt.Sprintf("%s (%s), %d under half the target of %s.", count(s.Files, "file"), byteSize(s.Bytes), s.Small, byteSize(s.Target)), width)
}

func drawOverlap(o optimize.Overlap, width int) string {
	var b strings.Builder
	column := output.Escape(o.Column)
	if n := len(o.Ranges); n > 0 {
		perRow, cells := (n+overlapRows-1)/overlapRows, width-2
		for ranges := range slices.Chunk(o.Ranges, perRow) {
			b.WriteString("│" + drawRanges(ranges, len(o.Bounds), cells) + "│\n")
		}
		b.WriteString("└" + strings.Repeat("─", cells) + "┘\n")
		low, high := shorten(o.Bounds[0], cells/2), shorten(o.Bounds[len(o.Bounds)-1], cells/2)
		b.WriteString(low + strings.Repeat(" ", width-text.StringWidth(low)-text.StringWidth(high)) + high + "\n")
		if perRow > 1 {
			b.WriteString(wrap(fmt.Sprintf("A row is up to %d files, darker where more of them lie.", perRow), width))
		}
		b.WriteString(wrap(fmt.Sprintf("A value of %s lies in %.1f of %s on average, and in %d at worst.", column, o.Mean, count(int64(n), "file"), o.Worst), width))
	}
	if o.AllNull > 0 {
		b.WriteString(wrap(fmt.Sprintf("Not drawn: %s with only NULL in %s.", count(int64(o.AllNull), "file"), column), width))
	}
	if o.Unknown > 0 {
		b.WriteString(wrap(fmt.Sprintf("Not drawn: %s without statistics for %s, which no query can skip by it.", count(int64(o.Unknown), "file"), column), width))
	}
	if b.Len() == 0 {
		return "No files.\n"
	}
	return b.String()
}

// drawRanges returns a row on an axis that gives each of the bounds an equal share of the cells.
func drawRanges(ranges []optimize.Range, bounds, cells int) string {
	covering := make([]int, cells)
	for _, r := range ranges {
		first := r.Low * cells / bounds
		for i := first; i < max((r.High+1)*cells/bounds, first+1); i++ {
			covering[i]++
		}
	}
	shades, row := []rune(" ░▒▓█"), make([]rune, cells)
	for i, n := range covering {
		row[i] = shades[(n*(len(shades)-1)+len(ranges)-1)/len(ranges)]
	}
	return string(row)
}

// shorten returns a user's text, escaped and within a width.
func shorten(s string, width int) string {
	if s = output.Escape(s); text.StringWidth(s) <= width {
		return s
	}
	runes := []rune(s)
	for runes = runes[:min(len(runes), width)]; text.StringWidth(string(runes)) >= width; {
		runes = runes[:len(runes)-1]
	}
	return string(runes) + "…"
}

// wrap breaks a sentence into lines at its spaces.
func wrap(s string, width int) string {
	var lines, line string
	for word := range strings.SplitSeq(s, " ") {
		if line != "" && text.StringWidth(line+word) > width {
			lines, line = lines+strings.TrimSuffix(line, " ")+"\n", ""
		}
		line += word + " "
	}
	return lines + strings.TrimSuffix(line, " ") + "\n"
}
