bench_program(flatten)
