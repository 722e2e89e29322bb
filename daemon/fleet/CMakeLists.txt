file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(hcd_fleet STATIC ${sources})
target_link_libraries(hcd_fleet PUBLIC hcd_link PkgConfig::uv)

if(HCD_TESTS)
  add_library(hcd_fleet_rig STATIC ${PROJECT_SOURCE_DIR}/tests/unit/fleet_rig.c
                                   ${PROJECT_SOURCE_DIR}/tests/unit/errand_rig.c)
  target_compile_definitions(hcd_fleet_rig PUBLIC HCD_WORKER_PATH="$<TARGET_FILE:hcd-worker>"
                                                  PUPPET_WORKER_PATH="$<TARGET_FILE:puppet-worker>")
  target_link_libraries(hcd_fleet_rig PUBLIC hcd_fleet PkgConfig::cmocka)
  add_dependencies(hcd_fleet_rig hcd-worker puppet-worker)
endif()
hcd_unit_test(fleet hcd_fleet_rig)
hcd_unit_test(errand hcd_fleet_rig)
hcd_unit_test(worker hcd_fleet_rig)
hcd_unit_test(runtime hcd_fleet_rig hcd_kernels)
