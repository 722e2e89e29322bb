# The commands link libhcd's objects themselves, so that they run wherever they are copied.
file(GLOB library_sources CONFIGURE_DEPENDS lib/*.c)
add_library(hcd_client OBJECT ${library_sources})
target_link_libraries(hcd_client PUBLIC hcd_proto Threads::Threads)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/lib/exports.map)
add_library(libhcd SHARED)
target_link_libraries(libhcd PRIVATE hcd_client)
target_include_directories(libhcd INTERFACE include)
target_link_options(libhcd PRIVATE LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions)
set_target_properties(libhcd PROPERTIES
  OUTPUT_NAME hcd VERSION 1.0.0 SOVERSION 1 LINK_DEPENDS ${exports} HCD_WHOLE_PROGRAM ON)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/submit\\.c$")
add_library(hcd_cli STATIC ${cli_sources})
target_link_libraries(hcd_cli PUBLIC hcd_client hcd_formats ${CMAKE_DL_LIBS})

add_executable(hc-submit cli/submit.c)
target_link_libraries(hc-submit PRIVATE hcd_cli)

add_subdirectory(blas)
add_subdirectory(python)

# It needs a daemon, so tests/test_library.py runs it.
if(HCD_TESTS)
  file(GLOB library_tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/library/*.c)
  add_executable(library_test ${library_tests})
  set_target_properties(library_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(library_test PRIVATE libhcd PkgConfig::cmocka Threads::Threads)
endif()
