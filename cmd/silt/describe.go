package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/arrays"
	"github.com/siltlake/silt/internal/output"
	"github.com/siltlake/silt/internal/sqlparse"
	"github.com/siltlake/silt/table"
)

func describeCommand() *cobra.Command {
	cmd := tableCommand(&cobra.Command{
		Use:   "describe TABLE",
		Short: "Print a table's schema, size and settings",
		Example: `  silt describe orders
  silt describe orders --version 3 --format json`,
	})
	p, at := newPrinter(cmd), newTimeTravel(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		snap, err := at.snapshot(cmd, args[0])
		if err != nil {
			return err
		}
		detail, err := snap.Describe(cmd.Context())
		if err != nil {
			return err
		}
		if p.Format == output.Table {
			return printOne(p, describe(detail, snap, column.sql))
		}
		return printOne(p, describe(detail, snap, func(c column) column { return c }))
	})
	return cmd
}

// A description has the names of Spark's DESCRIBE DETAIL. Column is how it
// gives each column: as SQL for people, or as a record for programs.
type description[Column any] struct {
	Location          string            `silt:"location"`
	ID                string            `silt:"id"`
	Name              *string           `silt:"name"`
	Description       *string           `silt:"description"`
	Version           int64             `silt:"version"`
	CreatedAt         *time.Time        `silt:"createdAt"`
	LastModified      *time.Time        `silt:"lastModified"`
	NumFiles          int64             `silt:"numFiles"`
	NumRows           *int64            `silt:"numRows"`
	SizeInBytes       int64             `silt:"sizeInBytes"`
	Schema            []Column          `silt:"schema"`
	PartitionColumns  []string          `silt:"partitionColumns"`
	ClusteringColumns []string          `silt:"clusteringColumns"`
	Properties        map[string]string `silt:"properties"`
	MinReaderVersion  int               `silt:"minReaderVersion"`
	MinWriterVersion  int               `silt:"minWriterVersion"`
	Features          []string          `silt:"tableFeatures"`
}

func describe[Column any](d table.Detail, snap *table.Snapshot, show func(column) Column) description[Column] {
	columns := []Column{}
	for _, f := range snap.Schema().Fields() {
		comment, _ := f.Metadata.GetValue("comment")
		columns = append(columns, show(column{f.Name, arrays.TypeName(f.Type), f.Nullable, optional(ruleOf(f.Name, snap.Rules())), optional(comment)}))
	}
	return description[Column]{
		Location: d.Location, ID: d.ID, Name: optional(d.Name), Description: optional(d.Description),
		Version: d.Version, CreatedAt: optional(d.CreatedAt), LastModified: optional(d.LastModified),
		NumFiles: d.NumFiles, NumRows: known(d.NumRows), SizeInBytes: d.SizeInBytes,
		Schema: columns, PartitionColumns: append([]string{}, d.PartitionColumns...), Properties: orEmpty(d.Properties),
		ClusteringColumns: append([]string{}, d.ClusteringColumns...),
		MinReaderVersion:  d.MinReaderVersion, MinWriterVersion: d.MinWriterVersion, Features: append([]string{}, d.Features...),
	}
}

type column struct {
	Name     string  `silt:"name"`
	Type     string  `silt:"type"`
	Nullable bool    `silt:"nullable"`
	Rule     *string `silt:"rule"`
	Comment  *string `silt:"comment"`
}

func (c column) sql() string {
	s := sqlparse.QuoteColumn([]string{c.Name}) + " " + c.Type
	if !c.Nullable {
		s += " NOT NULL"
	}
	if c.Rule != nil {
		s += " " + *c.Rule
	}
	if c.Comment != nil {
		s += " -- " + *c.Comment
	}
	return s
}

// ruleOf says, in Spark's SQL, how a table fills a column.
func ruleOf(name string, r table.Rules) string {
	if id, ok := r.Identities[name]; ok {
		when := "ALWAYS"
		if id.AllowExplicit {
			when = "BY DEFAULT"
		}
		return fmt.Sprintf("GENERATED %s AS IDENTITY (START WITH %d INCREMENT BY %d)", when, id.Start, id.Step)
	}
	if sql, ok := r.Generated[name]; ok {
		return "GENERATED ALWAYS AS (" + sql + ")"
	}
	if sql, ok := r.Defaults[name]; ok {
		return "DEFAULT " + sql
	}
	return ""
}
