# What `cmake --install` puts where.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(hcd_cli PRIVATE HCD_LIBDIR_FROM_BINDIR="${libdir_from_bindir}")

install(TARGETS hcd hcd-worker hc-submit libhcd hcdblas)
install(FILES ${PROJECT_SOURCE_DIR}/client/include/hcd.h TYPE INCLUDE)
foreach(header memory matrix)
  install(FILES ${PROJECT_SOURCE_DIR}/kernels/user/include/hcd_${header}.cl RENAME ${header}.cl
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/hcd)
endforeach()

# Both descriptions find the prefix from their own place, so an installed tree may be moved.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hcd)
configure_package_config_file(hcdConfig.cmake.in hcdConfig.cmake INSTALL_DESTINATION ${package_dir}
                              PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(hcdConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hcdConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/hcdConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(hcd.pc.in hcd.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hcd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# A service names its program in full, and the prefix may be chosen as late as the installation.
foreach(scope system user)
  set(service ${CMAKE_CURRENT_BINARY_DIR}/${scope}/hcd.service)
  install(CODE "get_filename_component(bindir [[${CMAKE_INSTALL_BINDIR}]] ABSOLUTE
                                       BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
                configure_file([[${CMAKE_CURRENT_SOURCE_DIR}/systemd/${scope}/hcd.service.in]]
                               [[${service}]] @ONLY)")
  install(FILES ${service} systemd/${scope}/hcd.socket DESTINATION lib/systemd/${scope})
endforeach()
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME hcd.conf)

install(CODE "execute_process(COMMAND [[${CMAKE_CURRENT_SOURCE_DIR}/man/generate]]
                                      [[${CMAKE_RUNTIME_OUTPUT_DIRECTORY}]] [[${CMAKE_CURRENT_BINARY_DIR}/man]]
                              COMMAND_ERROR_IS_FATAL ANY)")
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man/ TYPE MAN)
foreach(command hcd hc-submit)
  install(FILES completion/hcd.bash RENAME ${command}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()
install(FILES completion/hcd.zsh RENAME _hcd DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)

install(FILES hcd.ini ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC
        PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)
