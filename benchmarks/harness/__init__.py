"""What the benchmarks share: the peers, and ways to run and report them."""
