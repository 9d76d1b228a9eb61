"""The rows of the benchmark. Each family has `jobs(folder)`, its data, peers and reference."""
