"""Jobs that weigh many answers together: benchmarks, and before against after."""
