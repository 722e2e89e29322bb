add_library(hcd_simulator STATIC world.c worker.c stays.c procedure.c campaign.c)
target_link_libraries(hcd_simulator PUBLIC hcd_scheduler)

add_executable(simulate simulate.c)
set_target_properties(simulate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(simulate PRIVATE hcd_simulator)

hcd_unit_test(coherence hcd_simulator)
hcd_unit_test(policy hcd_simulator)
