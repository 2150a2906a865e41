// Silt reads and writes Delta Lake tables. Run it without arguments for help;
// the manual is docs/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/siltlake/silt/internal/output"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() { os.Exit(run()) }

func run() int {
	// The first signal lets the command clean up, and a second ends it at once.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	signal.Ignore(syscall.SIGPIPE)

	stdout := &stdout{file: os.Stdout}
	root := rootCommand(stdout)
	cmd, err := root.ExecuteContextC(ctx)
	_, failed := errors.AsType[failure](err)
	switch {
	case err == nil, stdout.closed:
		return 0
	case !failed:
		report(err)
		fmt.Fprintf(os.Stderr, "Usage: %s\nRun '%s --help' for more.\n", cmd.UseLine(), cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))):
		report(errors.New("interrupted"))
	default:
		report(err)
	}
	return exitFailure
}

func rootCommand(stdout io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "silt",
		Short: "Read and write Delta Lake tables",
		Long: `Silt reads and writes Delta Lake tables. A TABLE is the path of a table's folder,
or its URL in a bucket: s3://, gs://, az:// or abfss://.

Results go to standard output, and errors and progress to standard error.
The exit status is 0 on success, 1 on failure and 2 on wrong usage.`,
		Example: `  silt write orders orders.parquet
  silt scan orders --where "total > 100" --limit 10
  silt history orders`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.AddCommand(writeCommand(), deleteCommand(), updateCommand(), mergeCommand(), alterCommand(), optimizeCommand())
	root.AddCommand(scanCommand(), changesCommand(), describeCommand(), historyCommand(), filesCommand(), checkpointCommand())
	root.AddCommand(vacuumCommand(), restoreCommand())
	root.AddCommand(cloneCommand(), convertCommand(), analyzeCommand())
	root.AddCommand(checkCommand())
	root.SetOut(stdout)

	// Left alone, cobra answers an unknown shell with help and success.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args = cobra.ArbitraryArgs
		completion.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
	}
	return root
}

// A failure is an error in doing what was asked. Any other is one of usage.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// action adapts a command's work to cobra. By then its usage has been checked.
func action(work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := work(cmd, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// report prints an error, which may quote the user's data.
func report(err error) {
	lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
	for i, line := range lines {
		lines[i] = output.Escape(strings.ReplaceAll(line, "\t", "  "))
	}
	fmt.Fprintln(os.Stderr, "silt:", strings.Join(lines, "\n"))
}
