package main

import (
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/internal/structs"
)

// A printer holds the flags of every command that prints rows.
type printer struct {
	output.Options
	file string
	cmd  *cobra.Command
}

var printerFlags = []string{"format", "output", "raw"}

// newPrinter adds the flags to cmd, and their check to its PreRunE.
func newPrinter(cmd *cobra.Command) *printer {
	p := &printer{cmd: cmd}
	addChoice(cmd, &p.Format, "format", "f", output.Formats, "print in `FORMAT`: %s (default table, or as --output implies)")
	cmd.Flags().StringVarP(&p.file, "output", "o", "", "write to `FILE`, which changes only on success")
	cmd.Flags().BoolVar(&p.Raw, "raw", false, "in CSV, put no apostrophe before text that a spreadsheet would run as a formula")
	complete(cmd, "output", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
	addCheck(cmd, p.check)
	return p
}

func (p *printer) check() error {
	if p.file == "-" || isStdout(p.file) {
		p.file = ""
	}
	switch {
	case p.Format == "" && p.file == "":
		p.Format = output.Table
	case p.Format == "":
		if p.Format = output.FormatOf(p.file); p.Format == "" {
			return fmt.Errorf("the name %s implies no format; add --format", p.file)
		}
	case p.Format.Binary() && p.file == "" && isTerminal(os.Stdout):
		return fmt.Errorf("%s is a binary format; add --output FILE, or pipe it to a program", p.Format)
	}
	return nil
}

// isStdout recognises names such as /dev/stdout. Replacing the file behind one
// would undo the shell's >>.
func isStdout(name string) bool {
	named, err := os.Stat(name)
	if err != nil {
		return false
	}
	out, err := os.Stdout.Stat()
	return err == nil && os.SameFile(named, out)
}

// toFile reports whether rows go to a file, by --output or by the shell's >.
func (p *printer) toFile() bool {
	info, err := os.Stdout.Stat()
	return p.file != "" || err == nil && info.Mode().IsRegular()
}

func (p *printer) print(schema *arrow.Schema, batches output.Batches) error {
	var guarded int64
	p.Guarded = func(cells int64) { guarded = cells }
	write := func(w io.Writer) error { return output.Write(p.cmd.Context(), w, schema, batches, p.Options) }
	var err error
	if p.file == "" {
		err = write(p.cmd.OutOrStdout())
	} else {
		err = output.ToFile(p.file, write)
	}
	if err == nil && guarded > 0 {
		p.cmd.PrintErrf("silt: put an apostrophe before %s that a spreadsheet would run as a formula; --raw keeps text as it is\n", count(guarded, "cell"))
	}
	return err
}

// printRows prints a sequence, each item as the struct that row makes of it.
func printRows[Item, Row any](p *printer, items iter.Seq2[Item, error], row func(Item) Row) error {
	const batchRows = 1024
	encoder, err := structs.NewEncoder[Row]()
	if err != nil {
		return err
	}
	return p.print(encoder.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		var rows []Row
		for item, err := range items {
			if err != nil {
				yield(nil, err)
				return
			}
			if rows = append(rows, row(item)); len(rows) == batchRows {
				if !yield(encoder.Encode(rows)) {
					return
				}
				rows = rows[:0]
			}
		}
		if len(rows) > 0 {
			yield(encoder.Encode(rows))
		}
	})
}

// printOne prints a struct as the only row, which a table shows a field a line.
func printOne[Row any](p *printer, row Row) error {
	encoder, err := structs.NewEncoder[Row]()
	if err != nil {
		return err
	}
	p.Vertical = true
	return p.print(encoder.Schema(), encoder.Batches([]Row{row}))
}

// optional makes NULL of a zero value.
func optional[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// known makes NULL of a count that is negative.
func known(n int64) *int64 {
	if n < 0 {
		return nil
	}
	return &n
}

// orEmpty keeps a nil map from being NULL.
func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func byteSize(n int64) string {
	if n < 1024 {
		return count(n, "byte")
	}
	size, units := float64(n)/1024, "KMGTPE"
	for ; size >= 1024; size /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}
