# Each targets/NAME.c becomes the program fuzz_NAME: with libFuzzer where the build has its
# instrumentation, and otherwise with driver.c.
add_library(fuzz_support STATIC fuzz.c jobs.c)
target_link_libraries(fuzz_support PUBLIC hcd_daemon hcd_cli)
if(HCD_SANITIZE MATCHES fuzzer)
  target_link_options(fuzz_support PUBLIC -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE driver.c)
endif()

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source})
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
