file(GLOB readers CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
file(GLOB apps CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/apps/*.cl)
set(embed ${PROJECT_SOURCE_DIR}/kernels/embed.cmake)

target_sources(hcd_proto PRIVATE ${readers})
foreach(app ${apps})
  get_filename_component(name ${app} NAME_WE)
  add_custom_command(
    OUTPUT ${name}_cl.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${app} -DNAME=${name} -P ${embed}
    DEPENDS ${app} ${embed})
  target_sources(hcd_proto PRIVATE ${name}_cl.c)
endforeach()
