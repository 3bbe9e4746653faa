"""Where rows come from: files, tables and DataFrames."""
