"""The one way to run a function over many pictures: in local processes, or on Dask."""
