package optimize

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/siltlake/silt/internal/input"
	"github.com/siltlake/silt/txlog/store"
)

// A foundFile is a file to convert, with what its folders say.
type foundFile struct {
	store.Info
	partitionBy, values []string
	stored              []bool // whether it also holds each of those columns
}

// otherLogs are the folders in which other systems record which of their files count.
var otherLogs = map[string]string{"_spark_metadata": "a Spark stream", ".hoodie": "Hudi"}

// findParquet returns the files below a folder, of which there is at least one, and the tables
// among its folders. Both are in the order of their names.
func findParquet(ctx context.Context, st store.Store) (files []foundFile, tables []string, _ error) {
	for level := []string{""}; len(level) > 0; {
		listings := make([][]store.Info, len(level))
		err := eachInFlight(ctx, filesInFlight, len(level), func(ctx context.Context, i int) error {
			for info, err := range st.List(ctx, level[i], "") {
				if err != nil {
					return err
				}
				listings[i] = append(listings[i], info)
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
		var next []string
		for i, dir := range level {
			if dir != "" && slices.ContainsFunc(listings[i], func(info store.Info) bool { return info.Name == dir+"_delta_log/" }) {
				tables = append(tables, path.Clean(dir))
				continue
			}
			for _, info := range listings[i] {
				switch name, isFolder := path.Base(info.Name), strings.HasSuffix(info.Name, "/"); {
				case isFolder && otherLogs[name] != "":
					return nil, nil, fmt.Errorf("%s shows that %s wrote these files, and not all of them may count: read the rows with that engine, and write them to a new table", info.Name, otherLogs[name])
				case name[0] == '.', name[0] == '_' && (!isFolder || !strings.Contains(name, "=")):
				case isFolder:
					next = append(next, info.Name)
				default:
					files = append(files, withFolders(info))
				}
			}
		}
		level = next
	}
	if len(files) == 0 {
		return nil, nil, fmt.Errorf("there are no files to convert in %s: name a folder that holds Parquet files", st.Location())
	}
	slices.Sort(tables)
	slices.SortFunc(files, func(a, b foundFile) int { return strings.Compare(a.Name, b.Name) })
	for _, f := range files {
		if !slices.EqualFunc(f.partitionBy, files[0].partitionBy, strings.EqualFold) {
			return nil, nil, &ConvertError{f.Name, fmt.Errorf("its folders partition it by %q, but those of %s by %q", f.partitionBy, files[0].Name, files[0].partitionBy)}
		}
	}
	return files, tables, nil
}

func withFolders(info store.Info) foundFile {
	f := foundFile{Info: info}
	for folder := range strings.SplitSeq(path.Dir(info.Name), "/") {
		if column, value, ok := input.CutFolder(folder); ok {
			f.partitionBy, f.values = append(f.partitionBy, column), append(f.values, value)
		}
	}
	return f
}
