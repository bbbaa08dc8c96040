# A user's project, which gets Gradus in the way that WAY names.
cmake_minimum_required(VERSION 3.22)
project(classifier CXX)

if(WAY STREQUAL cuda)
  enable_language(CUDA)
endif()

if(WAY STREQUAL subdirectory)
  # The project has its own Eigen and fmt, and Gradus must use those.
  foreach(target Eigen3::Eigen fmt::fmt-header-only)
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${OWN_HEADERS})
  endforeach()
  add_subdirectory(${GRADUS} gradus)
elseif(WAY STREQUAL fetch)
  include(FetchContent)
  FetchContent_Declare(gradus GIT_REPOSITORY ${GRADUS} GIT_TAG main)
  FetchContent_MakeAvailable(gradus)
else()
  find_package(gradus REQUIRED)
endif()

add_executable(classifier main.cpp)
if(WAY STREQUAL cuda)
  set_source_files_properties(main.cpp PROPERTIES LANGUAGE CUDA)
  target_link_libraries(classifier PRIVATE gradus::cuda)
elseif(COMPILED)
  target_link_libraries(classifier PRIVATE gradus::compiled)
else()
  target_link_libraries(classifier PRIVATE gradus::gradus)
endif()

# A library on Gradus can be installed with its own package.
add_library(layers INTERFACE)
target_link_libraries(layers INTERFACE gradus::gradus gradus::compiled)
install(TARGETS layers EXPORT layers)
install(EXPORT layers DESTINATION share/cmake/layers)

add_executable(unrelated unrelated.cpp)
