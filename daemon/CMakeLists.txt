file(GLOB sources CONFIGURE_DEPENDS *.c durable/*.c methods/*.c)
list(FILTER sources EXCLUDE REGEX "/config\\.c$") # in hcd_settings
add_executable(hcd ${sources})
target_compile_definitions(hcd PRIVATE HASH_NONFATAL_OOM=1)
target_link_libraries(hcd PRIVATE hcd_cli hcd_fleet hcd_scheduler hcd_settings hcd_store hcd_proto
                                  PkgConfig::uv PkgConfig::xxhash)
add_dependencies(hcd hcd-worker)
