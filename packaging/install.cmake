# The rules of `cmake --install`: the component `library`, and as `programs` those that have been built.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_folder ${CMAKE_INSTALL_DATADIR}/cmake/gradus)
configure_package_config_file(packaging/gradusConfig.cmake.in gradusConfig.cmake INSTALL_DESTINATION ${config_folder}
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(gradusConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(DIRECTORY include/gradus TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/gradusConfig.cmake ${PROJECT_BINARY_DIR}/gradusConfigVersion.cmake
              packaging/targets.cmake third_party/cudnn.cmake DESTINATION ${config_folder})
install(FILES LICENSE TYPE DOC)
if(eigen_SOURCE_DIR)
  install(DIRECTORY ${eigen_SOURCE_DIR}/Eigen DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gradus-Eigen3)
endif()
if(TARGET gradus_fmt)
  install(DIRECTORY ${fmt_SOURCE_DIR}/include/fmt DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/gradus-fmt)
endif()

include(packaging/programs.cmake)
if(TARGET parquet_rows)
  list(APPEND programs parquet_rows)
endif()
set_target_properties(${programs} fetch_fineweb PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs} fetch_fineweb RUNTIME COMPONENT programs OPTIONAL)
