bench_program(small_stored libhcd)
