include(${PROJECT_SOURCE_DIR}/third_party/cli11.cmake)
include(${PROJECT_SOURCE_DIR}/third_party/json.cmake)
include(${PROJECT_SOURCE_DIR}/third_party/mpi.cmake)
include(${PROJECT_SOURCE_DIR}/third_party/toml.cmake)
find_package(Iconv REQUIRED)
gradus_define_files_target()

foreach(element float bf16 double)
  add_library(gradus_${element} STATIC EXCLUDE_FROM_ALL common/compiled.cpp)
  target_compile_definitions(gradus_${element} PRIVATE GRADUS_ELEMENT=${element})
  target_include_directories(gradus_${element} PUBLIC .)
  target_link_libraries(gradus_${element} PUBLIC gradus)
endforeach()
target_compile_definitions(gradus_float PRIVATE GRADUS_WITH_OPTIMIZER)
target_compile_definitions(gradus_bf16 PRIVATE GRADUS_WITH_MIXED_GEMM)
target_link_libraries(gradus_bf16 INTERFACE gradus_float)

# The models on a CUDA backend, which may be the emulated one.
function(gradus_cuda_models name backend)
  add_library(${name} INTERFACE)
  foreach(element float bf16)
    add_library(${name}_${element} STATIC EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/apps/common/compiled_cuda.cpp)
    target_compile_definitions(${name}_${element} PRIVATE GRADUS_ELEMENT=${element})
    target_link_libraries(${name}_${element} PUBLIC ${backend} gradus_bf16)
    target_link_libraries(${name} INTERFACE ${name}_${element})
  endforeach()
  target_compile_definitions(${name}_float PRIVATE GRADUS_WITH_OPTIMIZER)
endfunction()

if(GRADUS_BUILDS_CUDA)
  set_source_files_properties(common/compiled_cuda.cpp PROPERTIES LANGUAGE CUDA)
  gradus_cuda_models(gradus_cuda_models gradus_cuda)
endif()

# Defines embedded::NAME() in NAME.cpp.
function(gradus_embed name)
  add_custom_command(
    OUTPUT ${name}.cpp
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DFILES=${ARGN}" -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp -P
            ${PROJECT_SOURCE_DIR}/apps/common/embed.cmake
    DEPENDS ${ARGN} ${PROJECT_SOURCE_DIR}/apps/common/embed.cmake
    VERBATIM)
endfunction()

# train_gpt's default corpus. Ordering the files by a hash makes the last tenth, which validates, like the rest.
file(GLOB_RECURSE own_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include/*.hpp
     ${PROJECT_SOURCE_DIR}/docs/*.md ${PROJECT_SOURCE_DIR}/tests/*.cpp *.cpp *.hpp)
set(own_sources "")
foreach(file IN LISTS own_files)
  string(MD5 key ${file})
  list(APPEND own_sources ${key}${PROJECT_SOURCE_DIR}/${file})
endforeach()
list(SORT own_sources)
list(TRANSFORM own_sources REPLACE "^[0-9a-f]+(/.*)$" "\\1")
gradus_embed(own_sources ${CMAKE_CURRENT_SOURCE_DIR}/common/sources/corpus_heading.txt ${own_sources})

# Each library is compiled as one file, which parses and instantiates the headers once.
add_library(gradus_flags STATIC common/cli/command_line.cpp common/cli/flags.cpp common/cli/progress.cpp
                                common/cli/stored_config.cpp common/cli/terminal.cpp common/cli/toml.cpp)
target_include_directories(gradus_flags PUBLIC .)
target_link_libraries(gradus_flags PUBLIC gradus_files PRIVATE CLI11::CLI11 gradus_toml)
target_compile_options(gradus_flags PRIVATE -O0)

add_library(gradus_support STATIC train_gpt/job.cpp common/cli/program.cpp train_gpt/run.cpp common/settings/setup.cpp
                                  common/settings/setup_data.cpp common/settings/setup_flags.cpp common/settings/setup_passes.cpp)
target_link_libraries(gradus_support PUBLIC gradus_flags gradus_bf16 gradus_embedded)
target_compile_options(gradus_support PRIVATE -O1)
set_target_properties(gradus_flags gradus_support PROPERTIES UNITY_BUILD ON)

add_library(gradus_embedded STATIC own_sources.cpp)
target_include_directories(gradus_embedded PRIVATE .)

add_custom_target(gradus_apps)
include(common/sources/inputs.cmake)

function(gradus_app name)
  add_executable(${name} ${name}/main.cpp)
  add_dependencies(gradus_apps ${name})
  target_link_libraries(${name} PRIVATE gradus_support)
  if(GRADUS_BUILDS_CUDA)
    set_source_files_properties(${name}/main.cpp PROPERTIES LANGUAGE CUDA)
    target_link_libraries(${name} PRIVATE gradus_cuda_models)
  endif()
  if(GRADUS_EXTENSIONS)
    target_compile_definitions(${name} PRIVATE GRADUS_EXTENSIONS="${GRADUS_EXTENSIONS}")
  endif()
endfunction()

foreach(app train_gpt generate evaluate bench)
  gradus_app(${app})
endforeach()

add_library(gradus_launch STATIC train_gpt/launch.cpp)
target_link_libraries(gradus_launch PUBLIC gradus_support PRIVATE gradus_mpi)
target_compile_options(gradus_launch PRIVATE -O0)
target_link_libraries(train_gpt PRIVATE gradus_launch)
if(GRADUS_BUILDS_CUDA)
  target_link_libraries(train_gpt PRIVATE $<TARGET_NAME_IF_EXISTS:gradus_nccl>)
endif()

add_subdirectory(gradcheck parts/gradcheck)
gradus_app(gradcheck)
gradus_link_gradcheck(gradcheck)

add_subdirectory(common/pages parts/pages)
add_subdirectory(compare_ffn parts/compare)
gradus_app(compare_ffn)
target_link_libraries(compare_ffn PRIVATE gradus_comparison)

add_subdirectory(inspect parts/inspect)
gradus_app(inspect)
target_link_libraries(inspect PRIVATE gradus_inspection)

add_subdirectory(lessons)
