"""What the benchmarks share. The scripts to run are in the folder above."""
