package txlog

import "strings"

// PropertyClusterByAuto is the table property, named as by Databricks, that leaves the choice of
// clustering columns to maintenance.
const PropertyClusterByAuto = "clusterByAuto"

// ClusterByAuto reports whether maintenance chooses the clustering columns.
func (p Properties) ClusterByAuto() bool { return strings.EqualFold(p[PropertyClusterByAuto], "true") }

// CommitsSinceCheckpoint returns how many commits follow the checkpoint that s is read from.
func (s *Snapshot) CommitsSinceCheckpoint() int64 { return s.version - s.segment.Load().start() }
