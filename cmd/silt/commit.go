package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/table"
)

// commitFlags are those of every command that makes a commit.
type commitFlags struct {
	appID        string
	appVersion   int64
	userMetadata string
	memoryLimit  int64
}

// newCommitFlags adds the flags to cmd, and their check to its PreRunE.
func newCommitFlags(cmd *cobra.Command) *commitFlags {
	f, flags := new(commitFlags), cmd.Flags()
	flags.StringVar(&f.appID, "app-id", "", "name the writer `ID`, so that repeating the command changes nothing")
	addCount(cmd, "app-version", "", "commit only if `N` is above the last one committed under --app-id", func(n int64) { f.appVersion = n })
	flags.StringVar(&f.userMetadata, "user-metadata", "", "record `TEXT` in the table's history")
	addCheck(cmd, func() error {
		if (flags.Changed("app-id") || flags.Changed("app-version")) && (f.appID == "" || !flags.Changed("app-version")) {
			return errors.New("--app-id and --app-version go together, and neither may be empty")
		}
		return nil
	})
	return f
}

func (f *commitFlags) options() []table.WriteOption {
	opts := []table.WriteOption{table.UserMetadata(f.userMetadata), table.MemoryLimit(f.memoryLimit)}
	if f.appID != "" {
		opts = append(opts, table.AppVersion(f.appID, f.appVersion))
	}
	return opts
}

// action adapts a statement on the table that the first argument names. With a label, it
// shows a spinner meanwhile.
func (f *commitFlags) action(label string, run func(tbl *table.Table, rest []string) (table.Result, error)) func(*cobra.Command, []string) error {
	return action(func(cmd *cobra.Command, args []string) error {
		tbl, err := table.Open(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		stop := spin(label)
		res, err := run(tbl, args[1:])
		if stop(); err == nil {
			f.report(cmd, res, changeSummary(res))
		}
		return err
	})
}

// report cannot fail: the commit stands, and a failure would invite the user to repeat it.
func (f *commitFlags) report(cmd *cobra.Command, res table.Result, summary string) {
	if res.Replayed {
		summary = fmt.Sprintf("Nothing written: %q has already committed app version %d or a later one.", f.appID, f.appVersion)
	}
	cmd.Println(summary)
	reportUpkeep(res.Maintenance)
}

// reportUpkeep tells what went wrong after a commit, if anything.
func reportUpkeep(err error) {
	if err != nil {
		report(fmt.Errorf("the change is committed, but upkeep of the log failed and is left to a later one: %w", err))
	}
}
