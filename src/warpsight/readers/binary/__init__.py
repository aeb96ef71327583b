"""The native reader of `.ncu-rep`, `.ncu-repz` and `.nsight-cuprof-report` files."""
