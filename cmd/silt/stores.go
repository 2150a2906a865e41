package main

import (
	// Each registers its schemes.
	_ "github.com/siltlake/silt/txlog/store/azure"
	_ "github.com/siltlake/silt/txlog/store/gcs"
	_ "github.com/siltlake/silt/txlog/store/s3"
)
