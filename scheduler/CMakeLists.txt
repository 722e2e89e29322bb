file(GLOB sources CONFIGURE_DEPENDS *.c plans/*.c)
add_library(hcd_scheduler STATIC ${sources})
target_link_libraries(hcd_scheduler PUBLIC hcd_proto)

hcd_unit_test(region hcd_scheduler)
if(HCD_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/simulator simulator)
endif()
