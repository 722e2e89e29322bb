cmake_minimum_required(VERSION 3.22)
project(hcd VERSION 0.1.0 LANGUAGES C)

option(HCD_WERROR "Treat warnings as errors" $ENV{HCD_WERROR})
option(HCD_TESTS "Build the tests and benchmarks" OFF)
option(HCD_LTO "Optimise the daemon and libhcd across files, with GCC" ON)
set(HCD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Assertions guard our own invariants and stay on in every build.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE HCD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wvla
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(HCD_WERROR)
  add_compile_options(-Werror)
endif()
if(HCD_SANITIZE)
  set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O1 -g1") # enough for reports, and quicker to build
  add_compile_options(-fsanitize=${HCD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HCD_SANITIZE})
endif()

# Targets with the property HCD_WHOLE_PROGRAM are optimised across files, which takes seconds. The
# rest link the plain code of the same objects.
if(HCD_LTO AND CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT HCD_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-flto;-ffat-lto-objects>")
  add_link_options($<IF:$<BOOL:$<TARGET_PROPERTY:HCD_WHOLE_PROGRAM>>,-flto=auto,-fno-lto>)
endif()

if(SKBUILD)
  include(client/python/wheel.cmake)
  return()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_search_module(msgpack REQUIRED IMPORTED_TARGET msgpack-c msgpack)
pkg_check_modules(opencl REQUIRED IMPORTED_TARGET OpenCL)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(inih REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# Only the Eigen example and its benchmark are C++, and hcd builds without them.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -DNDEBUG")
  pkg_check_modules(eigen IMPORTED_TARGET eigen3)
endif()

if(HCD_TESTS)
  pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
  enable_testing()
endif()

# hcd_unit_test(NAME LIBRARY...) builds tests/unit/NAME_test.c and registers it with CTest.
function(hcd_unit_test name)
  if(HCD_TESTS)
    add_executable(${name}_test ${PROJECT_SOURCE_DIR}/tests/unit/${name}_test.c)
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${name}_test PRIVATE ${ARGN} PkgConfig::cmocka)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()

foreach(folder proto scheduler kernels client/formats client daemon/store daemon/fleet daemon/worker
               daemon deploy examples tests)
  add_subdirectory(${folder})
endforeach()
