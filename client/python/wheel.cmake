# What pip builds: libhcd inside the Python package, and nothing of the daemon. It asks for as
# little of the system as it can, and names all that is missing at once.
find_package(Threads REQUIRED)
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
find_package(OpenSSL 3 QUIET)
find_path(uthash_headers uthash.h)
find_path(msgpack_headers msgpack.h)

# With the static library, the wheel needs only the C library. Not every system's can be used so.
find_library(msgpack_archive NAMES libmsgpack-c.a libmsgpackc.a)
find_library(msgpack_library NAMES msgpack-c msgpackc)
if(msgpack_archive)
  include(CheckLinkerFlag)
  check_linker_flag(C "-shared;-Wl,--whole-archive,${msgpack_archive},--no-whole-archive"
                    msgpack_archive_can_be_shared)
  if(msgpack_archive_can_be_shared)
    set(msgpack_library ${msgpack_archive})
  endif()
endif()

set(missing "")
if(NOT Python_Development.Module_FOUND)
  string(APPEND missing "\n  Python's headers: python3-dev, or python3-devel on Fedora")
endif()
if(NOT msgpack_headers OR NOT msgpack_library)
  string(APPEND missing "\n  msgpack-c: libmsgpack-dev, or msgpack-devel on Fedora")
endif()
if(NOT uthash_headers)
  string(APPEND missing "\n  uthash: uthash-dev, or uthash-devel on Fedora")
endif()
if(missing)
  message(FATAL_ERROR "Building hcd's Python package needs these system packages:${missing}")
endif()

file(GLOB sources proto/*.c client/lib/*.c)
if(NOT OpenSSL_FOUND)
  message(WARNING "Without OpenSSL 3's headers (libssl-dev), the package cannot connect to tls://")
  list(FILTER sources EXCLUDE REGEX "/proto/(openssl|tls)\\.c$")
  list(APPEND sources client/python/without_tls.c)
endif()

# An archive, so that what only the daemon uses is left out.
add_library(hcd_client STATIC ${sources})
target_include_directories(hcd_client PUBLIC ${msgpack_headers} ${uthash_headers})
if(OpenSSL_FOUND)
  target_include_directories(hcd_client PRIVATE ${OPENSSL_INCLUDE_DIR})
endif()
target_link_libraries(hcd_client PUBLIC ${msgpack_library} m Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(client/python)
