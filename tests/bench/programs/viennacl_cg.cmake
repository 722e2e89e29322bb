# ViennaCL is only headers. Its CG runs on OpenCL, or on the host with OpenMP.
find_path(VIENNACL_INCLUDE viennacl/linalg/cg.hpp)
if(CMAKE_CXX_COMPILER AND VIENNACL_INCLUDE AND NOT HCD_SANITIZE)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  add_executable(bench_viennacl_cg bench/programs/viennacl_cg.cpp)
  target_include_directories(bench_viennacl_cg SYSTEM PRIVATE ${VIENNACL_INCLUDE})
  target_compile_definitions(bench_viennacl_cg PRIVATE VIENNACL_WITH_OPENCL VIENNACL_WITH_OPENMP)
  target_link_libraries(bench_viennacl_cg PRIVATE bench_opencl OpenMP::OpenMP_CXX)
endif()
