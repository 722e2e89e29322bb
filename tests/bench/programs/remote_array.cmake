bench_program(remote_array libhcd)
bench_program(socket_copy)
