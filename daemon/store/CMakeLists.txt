file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(hcd_store STATIC ${sources})
target_link_libraries(hcd_store PUBLIC hcd_proto PkgConfig::uv
                      PRIVATE PkgConfig::sqlite PkgConfig::xxhash Threads::Threads)

file(GLOB settings CONFIGURE_DEPENDS ../settings/*.c)
add_library(hcd_settings STATIC ../config.c ${settings})
target_link_libraries(hcd_settings PUBLIC hcd_proto PRIVATE PkgConfig::inih)

if(HCD_TESTS)
  add_library(store_rig STATIC ${PROJECT_SOURCE_DIR}/tests/unit/store_rig.c)
  target_link_libraries(store_rig PUBLIC hcd_store PkgConfig::sqlite PkgConfig::cmocka)
  hcd_unit_test(store store_rig)
  hcd_unit_test(store_fault store_rig)
  hcd_unit_test(config hcd_settings)
  target_compile_definitions(config_test PRIVATE EXAMPLE_FILE="${PROJECT_SOURCE_DIR}/deploy/hcd.ini")

  # It comes before a sanitizer's own allocator, so it cannot be built with one.
  add_library(faults MODULE ${PROJECT_SOURCE_DIR}/tests/tools/faults.c)
  set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                                          C_VISIBILITY_PRESET default)
  target_compile_options(faults PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
  target_link_options(faults PRIVATE -fno-sanitize=all)
  target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
endif()
