file(GLOB format_sources CONFIGURE_DEPENDS *.c)
add_library(hcd_formats STATIC ${format_sources})
target_link_libraries(hcd_formats PUBLIC hcd_proto PRIVATE PkgConfig::jansson)

hcd_unit_test(array_file hcd_formats)
hcd_unit_test(element hcd_formats)
hcd_unit_test(output hcd_formats)

if(HCD_TESTS)
  add_executable(convert ${PROJECT_SOURCE_DIR}/tests/tools/convert.c)
  set_target_properties(convert PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(convert PRIVATE hcd_formats)
endif()
