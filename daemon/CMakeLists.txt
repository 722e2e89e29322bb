file(GLOB sources CONFIGURE_DEPENDS *.c durable/*.c methods/*.c network/*.c)
list(FILTER sources EXCLUDE REGEX "/(config|main)\\.c$") # config.c is in hcd_settings
add_library(hcd_daemon STATIC ${sources})
target_compile_definitions(hcd_daemon PUBLIC HASH_NONFATAL_OOM=1)
target_link_libraries(hcd_daemon PUBLIC hcd_fleet hcd_scheduler hcd_settings hcd_store hcd_proto
                                        PkgConfig::jansson PkgConfig::uv PkgConfig::xxhash)

add_executable(hcd main.c)
target_link_libraries(hcd PRIVATE hcd_daemon hcd_cli)
set_target_properties(hcd PROPERTIES HCD_WHOLE_PROGRAM ON)
add_dependencies(hcd hcd-worker)

if(HCD_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fuzz fuzz)
endif()
