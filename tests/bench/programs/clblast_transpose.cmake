if(clblast_FOUND)
  bench_program(clblast_transpose bench_opencl PkgConfig::clblast)
endif()
