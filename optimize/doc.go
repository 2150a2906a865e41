// Package optimize owns the upkeep of tables, and the operations that work on whole files
// instead of rows.
//
// [Run] compacts, clusters and purges data files, [Analyze] recomputes their statistics, and
// [Vacuum] deletes those that no version needs. [Advise] says which of these would pay, and
// [Auto] does them. [Restore], [Clone] and [Convert] make a version of files that exist.
//
// All may run while other processes read and write the table.
package optimize
