find_package(OpenMP QUIET COMPONENTS C)
if(OpenMP_C_FOUND)
  bench_program(loop_transpose OpenMP::OpenMP_C)
endif()
