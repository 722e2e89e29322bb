file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c)
add_library(hcd_proto STATIC ${sources})
target_link_libraries(hcd_proto PUBLIC PkgConfig::msgpack m)
include(ops/mapreduce/sources.cmake)

hcd_unit_test(channel hcd_proto)
