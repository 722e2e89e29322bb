add_library(hcd_formats STATIC
  array_file.c csv.c decimal.c element.c input.c json_print.c json_read.c
  mtx.c mtx_parser.c npy.c npy_header.c output.c)
target_link_libraries(hcd_formats PUBLIC hcd_proto PRIVATE PkgConfig::jansson)

hcd_unit_test(array_file hcd_formats)
hcd_unit_test(element hcd_formats)
hcd_unit_test(output hcd_formats)

if(HCD_TESTS)
  add_executable(convert ${PROJECT_SOURCE_DIR}/tests/tools/convert.c)
  set_target_properties(convert PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(convert PRIVATE hcd_formats)
endif()
