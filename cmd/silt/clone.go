package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/optimize"
)

func cloneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clone SOURCE TARGET",
		Short: "Copy a version of a table to a new table",
		Long: `Make a new table with the rows, schema and properties of one version of another,
and none of its history. Changing the clone never changes the source.

Data files are copied as they are. With --shallow none are: the clone reads the
source's, and breaks once a vacuum of the source deletes one.`,
		Example: `  silt clone orders backup
  silt clone orders march --timestamp 2024-04-01
  silt clone orders trial --shallow --property delta.appendOnly=false`,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[0] == "" || args[1] == "" {
				return errors.New("name a table, then the folder for its clone")
			}
			return cmp.Or(checkLocation(args[0]), checkLocation(args[1]))
		},
	}
	var opts optimize.CloneOptions
	travel := newTimeTravel(cmd)
	cmd.Flags().BoolVar(&opts.Shallow, "shallow", false, "refer to the source's files, and copy none")
	addProperties(cmd, &opts.Properties)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		from, err := travel.snapshot(cmd, args[0])
		if err != nil {
			return err
		}
		stop := spin("Cloning")
		res, err := optimize.Clone(cmd.Context(), from, args[1], opts)
		if stop(); err != nil {
			return err
		}
		how := "copied"
		if opts.Shallow {
			how = "refers to the source's"
		}
		cmd.Printf("Cloned version %d: %s %s (%s).\n", from.Version(), how, count(res.Files, "file"), byteSize(res.Bytes))
		reportUpkeep(res.Maintenance)
		return nil
	})
	return cmd
}
