file(GLOB sources CONFIGURE_DEPENDS *.c plans/*.c)
add_library(hcd_scheduler STATIC ${sources})
target_link_libraries(hcd_scheduler PUBLIC hcd_proto)
