bench_program(by_hand bench_opencl m)
