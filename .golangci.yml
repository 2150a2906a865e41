version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    # The layer rule: each package imports only those before it.
    depguard:
      rules:
        internal:
          files: ["${base-path}/internal/**"]
          list-mode: lax
          allow: [github.com/siltlake/silt/internal]
          deny: &upward
            - pkg: github.com/siltlake/silt
              desc: a layer imports only the layers below it; see docs/architecture.md
        store:
          files: ["${base-path}/txlog/store/**"]
          list-mode: lax
          allow: [github.com/siltlake/silt/internal, github.com/siltlake/silt/txlog/store]
          deny: *upward
        txlog:
          files: ["${base-path}/txlog/**"]
          list-mode: lax
          allow: [github.com/siltlake/silt/internal, github.com/siltlake/silt/txlog]
          deny: *upward
        layout:
          files: ["${base-path}/layout/**"]
          list-mode: lax
          allow: [github.com/siltlake/silt/internal, github.com/siltlake/silt/txlog, github.com/siltlake/silt/layout]
          deny: *upward
        table:
          files: ["${base-path}/table/**", "!$test"] # whose model also checks the feed
          list-mode: lax
          allow:
            - github.com/siltlake/silt/internal
            - github.com/siltlake/silt/txlog
            - github.com/siltlake/silt/layout
            - github.com/siltlake/silt/table
          deny: *upward
        cdf:
          files: ["${base-path}/cdf/**"]
          list-mode: lax
          allow:
            - github.com/siltlake/silt/internal
            - github.com/siltlake/silt/txlog
            - github.com/siltlake/silt/layout
            - github.com/siltlake/silt/table
            - github.com/siltlake/silt/cdf
          deny: *upward
        optimize:
          files: ["${base-path}/optimize/**", "!$test"] # which also check the feed
          list-mode: lax
          allow:
            - github.com/siltlake/silt/internal
            - github.com/siltlake/silt/txlog
            - github.com/siltlake/silt/layout
            - github.com/siltlake/silt/table
          deny: *upward
        weight:
          files: ["!$test"]
          deny:
            - pkg: github.com/apache/arrow-go/v18/arrow/compute
              desc: large and slow to start; use internal/arrays or internal/expr
            - pkg: github.com/apache/arrow-go/v18/parquet
              desc: there is one Parquet path, internal/parquet
            - pkg: github.com/parquet-go/parquet-go$
              desc: there is one Parquet path, internal/parquet
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
