# libhcdblas has its own hidden copy of libhcd, so a program gains no name but those of BLAS.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(hcd_dropin STATIC ${sources})
target_link_libraries(hcd_dropin PUBLIC hcd_proto Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB entries CONFIGURE_DEPENDS entries/*.c)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(hcdblas SHARED ${entries})
target_link_libraries(hcdblas PRIVATE hcd_dropin hcd_client)

# Its fork handler and the addresses that callers have cached must outlast any dlclose.
target_link_options(hcdblas PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(hcdblas PROPERTIES LINK_DEPENDS ${exports})

hcd_unit_test(predict hcd_dropin hcd_client)
