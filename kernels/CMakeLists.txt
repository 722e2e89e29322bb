file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB_RECURSE programs CONFIGURE_DEPENDS *.cl)

# NAME.cl becomes the string `NAME_cl`.
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_custom_command(
    OUTPUT ${name}_cl.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${program} -DNAME=${name} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
    DEPENDS ${program} embed.cmake)
  list(APPEND sources ${name}_cl.c)
endforeach()

add_library(hcd_kernels STATIC ${sources})
target_compile_definitions(hcd_kernels PUBLIC CL_TARGET_OPENCL_VERSION=300 CL_USE_DEPRECATED_OPENCL_1_2_APIS)
target_link_libraries(hcd_kernels PUBLIC hcd_proto PkgConfig::opencl PkgConfig::xxhash Threads::Threads)

if(HCD_TESTS)
  add_library(hcd_kernel_rig STATIC ${PROJECT_SOURCE_DIR}/tests/unit/kernel_rig.c
                                    ${PROJECT_SOURCE_DIR}/tests/unit/vector_rig.c)
  target_link_libraries(hcd_kernel_rig PUBLIC hcd_kernels PkgConfig::cmocka)
endif()
hcd_unit_test(gemm hcd_kernel_rig)
hcd_unit_test(gemm_gpu hcd_kernel_rig)
hcd_unit_test(level1 hcd_kernel_rig)
hcd_unit_test(level2 hcd_kernel_rig)
hcd_unit_test(level3 hcd_kernel_rig)
hcd_unit_test(transpose hcd_kernel_rig)
hcd_unit_test(sparse_layout hcd_kernels hcd_scheduler)
