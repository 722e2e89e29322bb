file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c)
add_library(hcd_proto STATIC ${sources})
target_link_libraries(hcd_proto PUBLIC PkgConfig::msgpack m Threads::Threads ${CMAKE_DL_LIBS})
include(ops/mapreduce/sources.cmake)

# Only its headers: see openssl.h.
pkg_check_modules(openssl REQUIRED openssl>=3)
target_include_directories(hcd_proto PUBLIC ${openssl_INCLUDE_DIRS})

hcd_unit_test(channel hcd_proto)
