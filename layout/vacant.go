package layout

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/siltlake/silt/txlog/store"
)

// NewFileName returns an unused name for a data file. It is like Spark's, but its UUID is of
// version 7, by which [CheckVacant] knows it.
func NewFileName(number int, extension string) string {
	return fmt.Sprintf("part-%05d-%s-c000%s", number, uuid.Must(uuid.NewV7()), extension)
}

var ownName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(part-\d+-\w{8}-\w{4}-7\w{3}-\w{4}-\w{12}-c000.*\.parquet|deletion_vector_[-\w]{36}\.bin)$`)
})

// CheckVacant refuses a folder for a new table if it has files that a vacuum of that table would
// delete. Those of a killed or racing write by Silt do not count, nor does a table that is there.
func CheckVacant(ctx context.Context, st store.Store) error {
	for folders := []string{""}; len(folders) > 0; folders = folders[1:] {
		var names []string
		for info, err := range st.List(ctx, folders[0], "") {
			if err != nil {
				return err
			}
			if !info.Link {
				names = append(names, info.Name)
			}
		}
		if slices.Contains(names, folders[0]+"_delta_log/") {
			continue
		}
		for _, name := range names {
			switch base := path.Base(name); {
			case base[0] == '.' || base[0] == '_' && !strings.Contains(base, "="), ownName().MatchString(base):
			case strings.HasSuffix(name, "/"):
				folders = append(folders, name)
			default:
				return fmt.Errorf("%s holds files, such as %s, that a vacuum of a table there would delete: choose a new or empty folder, or convert this one", st.Location(), name)
			}
		}
	}
	return nil
}
