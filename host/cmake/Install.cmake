# Installs the command, the library, its headers and a relocatable package for find_package(dagmill).

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/dagmill")
install(TARGETS dagmill EXPORT dagmill-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT dagmill-targets NAMESPACE dagmill:: DESTINATION "${package_dir}")
install(DIRECTORY include/dagmill TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(TARGET dagmill_command)
  install(TARGETS dagmill_command)
endif()

configure_package_config_file(host/cmake/dagmill-config.cmake.in dagmill-config.cmake
  INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(dagmill-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/dagmill-config.cmake"
              "${PROJECT_BINARY_DIR}/dagmill-config-version.cmake"
        DESTINATION "${package_dir}")
