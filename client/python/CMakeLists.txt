# The Python package. pip comes here through wheel.cmake. Any other build lays it out in
# <build>/python, if it finds Python's headers.
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(STATUS "Leaving out the Python package, which needs the headers of Python 3.11 or later")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/hcd)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(hcd_python MODULE ${sources})
target_link_libraries(hcd_python PRIVATE hcd_client Python::Module)
target_link_options(hcd_python PRIVATE LINKER:--version-script=${exports})
set_target_properties(hcd_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  LINK_DEPENDS ${exports})

if(SKBUILD)
  install(TARGETS hcd_python DESTINATION hcd)
  return()
endif()

# Only a wheel links this, but every build checks it.
add_library(hcd_without_tls OBJECT without_tls.c)
target_link_libraries(hcd_without_tls PRIVATE hcd_client)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/hcd hcd/*.py hcd/*.pyi hcd/py.typed)
foreach(module ${modules})
  add_custom_command(
    OUTPUT ${package}/${module}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/hcd/${module} ${package}
    DEPENDS hcd/${module})
endforeach()
list(TRANSFORM modules PREPEND ${package}/)
add_custom_target(hcd_python_modules ALL DEPENDS ${modules} hcd_python)
