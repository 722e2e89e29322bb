add_library(hcd_simulator STATIC world.c worker.c)
target_link_libraries(hcd_simulator PUBLIC hcd_scheduler)

hcd_unit_test(coherence hcd_simulator)
