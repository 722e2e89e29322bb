add_library(hcd_link STATIC link.c)
target_link_libraries(hcd_link PUBLIC hcd_proto)

add_executable(hcd-worker main.c worker.c pipeline.c builder.c)
target_link_libraries(hcd-worker PRIVATE hcd_link hcd_kernels)
