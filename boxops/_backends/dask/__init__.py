"""The Dask backend. It builds task graphs, whose tasks run the other backends on chunks."""
