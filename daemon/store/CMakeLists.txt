file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(hcd_store STATIC ${sources})
target_link_libraries(hcd_store PUBLIC hcd_proto PkgConfig::uv
                      PRIVATE PkgConfig::sqlite PkgConfig::xxhash Threads::Threads)

file(GLOB settings CONFIGURE_DEPENDS ../settings/*.c)
add_library(hcd_settings STATIC ../config.c ${settings})
target_link_libraries(hcd_settings PUBLIC hcd_proto PRIVATE PkgConfig::inih)
