pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)

add_library(hcd_link STATIC link.c confine/support.c)
target_link_libraries(hcd_link PUBLIC hcd_proto)

add_library(hcd_worker OBJECT main.c worker.c pipeline.c chores.c outing.c
                              confine/confine.c confine/calls.c confine/files.c confine/warden.c)
target_link_libraries(hcd_worker PUBLIC hcd_link hcd_kernels PkgConfig::seccomp)

add_executable(hcd-worker)
target_link_libraries(hcd-worker PRIVATE hcd_worker)

if(HCD_TESTS)
  # The same worker, but with an engine that does whatever a test asks of it.
  add_executable(puppet-worker ${PROJECT_SOURCE_DIR}/tests/unit/puppet.c
                               ${PROJECT_SOURCE_DIR}/tests/unit/puppet_attempts.c)
  set_target_properties(puppet-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(puppet-worker PRIVATE hcd_worker)
  target_link_options(puppet-worker PRIVATE -Wl,--wrap=engine_get)

  # And with an OpenCL whose calls fail on demand. Unlike a preloaded one, it reaches sandboxes.
  add_executable(faulty-worker ${PROJECT_SOURCE_DIR}/tests/tools/faulty_opencl.c)
  set_target_properties(faulty-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(faulty-worker PRIVATE hcd_worker ${CMAKE_DL_LIBS})
endif()
