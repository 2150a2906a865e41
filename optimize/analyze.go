package optimize

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/siltlake/silt/internal/parallel"
	"github.com/siltlake/silt/layout"
	"github.com/siltlake/silt/table"
	"github.com/siltlake/silt/txlog"
	"github.com/siltlake/silt/txlog/store"
)

const (
	analyzeStepFiles = 1000
	analyzeStepBytes = 8 << 30
	analyzeAttempts  = 5
)

// AnalyzeOptions adjust [Analyze].
type AnalyzeOptions struct {
	// Missing reads only the files whose statistics lack the number of rows, or a column that
	// should have some.
	Missing bool

	// FilesPerCommit is the most files in one step; the default is 1,000. A step also ends at 8 GiB.
	FilesPerCommit int
}

// AnalyzeResult says what [Analyze] did, even if it then failed.
type AnalyzeResult struct {
	Version int64 // the last that it committed, or else the one that it read
	Files   int64 // read
	Updated int64 // given new statistics
	Commits int64

	// Maintenance is as in [table.Result]: the commits stand.
	Maintenance error
}

// Analyze computes the statistics of a table's files from their values, as the table's properties
// now ask for them, and commits those that differ from the log's. It changes no rows and writes no
// data files. It commits in steps, so a run that is stopped keeps its progress.
//
// Other writers go on meanwhile. If one changes the schema, properties or clustering, it starts again.
func Analyze(ctx context.Context, t *table.Table, opts AnalyzeOptions) (AnalyzeResult, error) {
	if opts.FilesPerCommit <= 0 {
		opts.FilesPerCommit = analyzeStepFiles
	}
	a := analysis{log: t.Log(), opts: opts}
	for attempt := 1; ; attempt++ {
		err := a.run(ctx)
		if !overtaken(ctx, a.log, a.base, err) || attempt == analyzeAttempts {
			return a.result, err
		}
	}
}

type analysis struct {
	log    *txlog.Log
	opts   AnalyzeOptions
	result AnalyzeResult

	base *txlog.Snapshot
	live map[string]txlog.Add // the files still to do, by name, as the last commit seen left them
}

func (a *analysis) run(ctx context.Context) (err error) {
	if a.base, err = a.log.Latest(ctx); err != nil {
		return err
	}
	if a.result.Commits == 0 {
		a.result.Version = a.base.Version()
	}
	if err := a.base.CheckWrite(); err != nil {
		return err
	}
	analyzer, err := layout.NewAnalyzer(a.log.Store(), a.base)
	if err != nil {
		return err
	}
	pending, err := liveFiles(ctx, a.base)
	if err != nil {
		return err
	}
	if a.opts.Missing {
		incomplete := analyzer.Incomplete(nil)
		pending = slices.DeleteFunc(pending, func(add txlog.Add) bool { return !incomplete(add.Stats) })
	}
	a.live = make(map[string]txlog.Add, len(pending))
	for _, add := range pending {
		a.live[store.Unescape(add.Path)] = add
	}
	for len(pending) > 0 {
		var step []txlog.Add
		step, pending = a.nextStep(pending)
		if err := analyzeFiles(ctx, analyzer, step); err != nil {
			return err
		}
		a.result.Files += int64(len(step))
		if err := a.commit(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func (a *analysis) nextStep(pending []txlog.Add) (step, rest []txlog.Add) {
	for size := int64(0); len(pending) > 0 && len(step) < a.opts.FilesPerCommit && size < analyzeStepBytes; pending = pending[1:] {
		if add, ok := a.live[store.Unescape(pending[0].Path)]; ok {
			add.DeletionVector = nil // the commit allows for the one that it has by then
			step, size = append(step, add), size+add.Size
		}
	}
	return step, pending
}

// analyzeFiles gives files their statistics, in place.
func analyzeFiles(ctx context.Context, analyzer *layout.Analyzer, adds []txlog.Add) error {
	return parallel.Limited(ctx, runtime.GOMAXPROCS(0), len(adds), func(ctx context.Context, i int) (err error) {
		adds[i], err = analyzer.Analyze(ctx, adds[i])
		return err
	})
}

var errStatsCurrent = errors.New("the statistics are as the log has them")

func (a *analysis) commit(ctx context.Context, measured []txlog.Add) error {
	updates := a.updates(measured)
	if len(updates) == 0 {
		return nil
	}
	committed, err := a.log.Commit(ctx, a.base, txlog.Transaction{
		Operation:  "COMPUTE STATS",
		Parameters: map[string]string{"predicate": "[]"},
		Rebase:     a.follow,
		Prepare: func(_ context.Context, tx *txlog.Transaction) error {
			if updates = a.updates(measured); len(updates) == 0 {
				return errStatsCurrent
			}
			tx.Adds, tx.Metrics = updates, map[string]string{txlog.MetricRestatedFiles: strconv.Itoa(len(updates))}
			return nil
		},
	})
	if errors.Is(err, errStatsCurrent) {
		return nil
	} else if err != nil {
		return err
	}
	a.base, a.result.Version = committed.Snapshot, committed.Snapshot.Version()
	a.result.Updated, a.result.Commits = a.result.Updated+int64(len(updates)), a.result.Commits+1
	a.result.Maintenance = cmp.Or(committed.Maintenance, a.result.Maintenance)
	return nil
}

// follow keeps up with another writer for this step and all later ones, since adding a file as it
// was before would bring back its deleted rows.
func (a *analysis) follow(_ context.Context, winner *txlog.Commit, _ *txlog.Transaction) error {
	if winner.Reclusters() { // other columns now need statistics
		return winner.Conflict(txlog.ConcurrentDomain, "")
	}
	for _, c := range layout.FileChanges(winner) {
		name := store.Unescape(cmp.Or(c.After, c.Before).Path)
		if _, ours := a.live[name]; ours && c.After != nil {
			a.live[name] = *c.After
		} else {
			delete(a.live, name)
		}
	}
	return nil
}

// updates returns the actions for those of the measured files that are live under other statistics.
func (a *analysis) updates(measured []txlog.Add) (adds []txlog.Add) {
	for _, m := range measured {
		add, ok := a.live[store.Unescape(m.Path)]
		if !ok || sameStats(add.Stats, m.Stats) {
			continue
		}
		if add.Stats = m.Stats; add.DeletionVector != nil {
			rows, _ := m.NumRecords()
			add = layout.WithDeletionVector(add, add.DeletionVector, rows)
		}
		add.DataChange = false
		adds = append(adds, add)
	}
	return adds
}

// sameStats looks past the order of keys, and past tightBounds, which says nothing of the values.
func sameStats(a, b string) bool {
	parse := func(text string) (sections map[string]any) {
		d := json.NewDecoder(strings.NewReader(text))
		if d.UseNumber(); d.Decode(&sections) != nil {
			return nil
		}
		delete(sections, "tightBounds")
		return sections
	}
	return a == b || reflect.DeepEqual(parse(a), parse(b))
}
