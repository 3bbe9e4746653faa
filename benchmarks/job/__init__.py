"""The whole job, by sparkseq and by its peers. Run it with `python -m benchmarks.job --help`."""
