"""Sweeps and parallel learning on Dask."""
