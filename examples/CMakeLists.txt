set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(shared_arrays shared_arrays.c)
target_link_libraries(shared_arrays PRIVATE libhcd)

add_executable(tree kernels/tree.c)
target_link_libraries(tree PRIVATE libhcd)

if(eigen_FOUND)
  add_executable(eigen eigen.cpp)
  target_compile_definitions(eigen PRIVATE EIGEN_USE_BLAS)
  target_link_libraries(eigen PRIVATE PkgConfig::eigen hcdblas)
endif()
