file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(hcd_store STATIC ${sources})
target_link_libraries(hcd_store PUBLIC hcd_proto PkgConfig::uv
                      PRIVATE PkgConfig::sqlite PkgConfig::xxhash Threads::Threads)
