# What `cmake --install` puts in a prefix: the command, the C runtime, and how builds find them.
# Nothing records the prefix, so the installed tree may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(BRAZE_COMPILER)
  set_target_properties(braze_main PROPERTIES EXPORT_NAME compiler)
  install(TARGETS braze_main EXPORT braze)
endif()
set_target_properties(braze_rt PROPERTIES EXPORT_NAME runtime)
install(TARGETS braze_rt EXPORT braze INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/braze/runtime.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/braze)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/braze)
set(version ${PROJECT_BINARY_DIR}/braze-config-version.cmake)
write_basic_package_version_file(${version} COMPATIBILITY AnyNewerVersion)
install(EXPORT braze NAMESPACE braze:: FILE braze-targets.cmake DESTINATION ${package})
install(FILES cmake/braze-config.cmake ${version} DESTINATION ${package})

file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/braze.pc.in braze.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/braze.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
