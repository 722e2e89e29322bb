# The benchmark's C programs. Unit tests are registered beside the code that they test.
if(NOT HCD_TESTS)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(translate tools/translate.c)
target_link_libraries(translate PRIVATE hcd_kernels)

add_library(bench_contender STATIC bench/programs/contender.c)
add_library(bench_opencl STATIC bench/programs/opencl.c)
target_compile_definitions(bench_opencl PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(bench_opencl PUBLIC bench_contender PkgConfig::opencl)

function(bench_program name)
  add_executable(bench_${name} bench/programs/${name}.c)
  target_link_libraries(bench_${name} PRIVATE ${ARGN} bench_contender)
endfunction()

bench_program(device_copy bench_opencl)
bench_program(hops)
bench_program(interposed ${CMAKE_DL_LIBS})
bench_program(launch bench_opencl)
bench_program(memcpy Threads::Threads)
bench_program(small_gemm libhcd)

pkg_check_modules(clblast IMPORTED_TARGET clblast)
if(clblast_FOUND)
  bench_program(clblast bench_opencl PkgConfig::clblast)
endif()
pkg_check_modules(openblas IMPORTED_TARGET openblas)
if(openblas_FOUND)
  bench_program(openblas PkgConfig::openblas)
endif()

# Eigen picks its vector instructions when it is compiled.
if(eigen_FOUND)
  foreach(name bench_eigen bench_eigen_hcd)
    add_executable(${name} bench/programs/eigen.cpp)
    target_link_libraries(${name} PRIVATE PkgConfig::eigen bench_contender)
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
      target_compile_options(${name} PRIVATE -mavx2 -mfma)
    endif()
  endforeach()
  target_compile_definitions(bench_eigen_hcd PRIVATE EIGEN_USE_BLAS)
  target_link_libraries(bench_eigen_hcd PRIVATE hcdblas)
endif()

file(GLOB peers CONFIGURE_DEPENDS bench/programs/*.cmake)
foreach(peer ${peers})
  include(${peer})
endforeach()
