package main

import (
	// Each registers its schemes.
	_ "github.com/siltlake/silt/txlog/store/s3"
)
