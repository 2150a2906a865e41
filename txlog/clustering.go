package txlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siltlake/silt/internal/sqlparse"
)

const domainClustering = "delta.clustering"

var errClusteredPartitions = errors.New("a table is partitioned or clustered, not both: write the rows to a new table that is only clustered")

// ClusteringColumns returns the physical paths of the columns that the table is
// clustered by. Every file must have statistics for them.
func (s *Snapshot) ClusteringColumns() ([][]string, error) {
	text, ok := s.domains[domainClustering]
	if !ok {
		return nil, nil
	}
	// Spark writes each column as a list of names, and the protocol as one.
	var nested struct{ ClusteringColumns [][]string }
	if json.Unmarshal([]byte(text), &nested) == nil {
		return nested.ClusteringColumns, nil
	}
	var flat struct{ ClusteringColumns []string }
	if err := json.Unmarshal([]byte(text), &flat); err != nil {
		return nil, fmt.Errorf("invalid domain %s: %w", domainClustering, err)
	}
	return slices.Collect(slices.Chunk(flat.ClusteringColumns, 1)), nil
}

// Reclustering returns the action, if one is needed, that gives the clustering columns of s to a
// table at another snapshot, or to a new one for nil.
func (s *Snapshot) Reclustering(before *Snapshot) []DomainMetadata {
	text, ok := s.domains[domainClustering]
	if !ok || before != nil && before.domains[domainClustering] == text {
		return nil
	}
	return []DomainMetadata{{Domain: domainClustering, Configuration: text}}
}

// Reclusters reports whether the commit sets the table's clustering columns.
func (c *Commit) Reclusters() bool {
	return slices.ContainsFunc(c.Domains, func(d DomainMetadata) bool { return d.Domain == domainClustering })
}

// Cluster sets the clustering columns, by paths through structs. If the properties give one no
// statistics, it changes those. The commit must add again each file that lacks them.
func (e *Edit) Cluster(paths [][]string) error {
	if _, clustered := e.domains[domainClustering]; !clustered && len(paths) == 0 {
		return nil
	}
	physical := [][]string{}
	for _, path := range paths {
		p, err := e.findField(path)
		if err != nil {
			return err
		}
		physical = append(physical, e.physicalPath(p.path))
		e.keepStats(p.path)
	}
	text, err := marshal(map[string][][]string{"clusteringColumns": physical})
	e.domains = orEmpty(maps.Clone(e.domains))
	e.domains[domainClustering] = string(text)
	e.Metadata.Configuration[prefixFeature+"clustering"] = "supported"
	return err
}

// keepStats has every engine keep statistics for a column, beside those that have them.
func (e *Edit) keepStats(path []string) {
	props := e.Metadata.Configuration
	listed, set := props.StatsColumns()
	if !set {
		leaves, limit := 0, props.NumIndexedColumns()
		var walk func(parent []string, fields []Field)
		walk = func(parent []string, fields []Field) {
			for _, f := range fields {
				leaf := append(slices.Clip(parent), f.Name)
				if f.Type.Name == "struct" {
					walk(leaf, f.Type.Fields)
					continue
				}
				// Spark refuses a list that names a type by which it cannot skip.
				skips := !slices.Contains([]string{"array", "map", "variant", "binary", "boolean", "void"}, f.Type.Name)
				if (limit < 0 || leaves < limit) && (skips || slices.Equal(leaf, path)) {
					listed = append(listed, leaf)
				}
				leaves++
			}
		}
		walk(nil, e.Schema.Fields)
	}
	if slices.ContainsFunc(listed, func(prefix []string) bool { return hasPrefix(path, prefix) }) {
		return
	}
	var names []string
	for _, column := range append(listed, path) {
		names = append(names, sqlparse.QuoteColumn(column))
	}
	props[propStatsColumns] = strings.Join(names, ",")
}
