# The libraries that the programs share. Each depends only on those above it.
foreach(library cli11 json mpi toml pcre2 utf8proc compression csv minja downloads arrow dlpack)
  include(${PROJECT_SOURCE_DIR}/third_party/${library}.cmake)
endforeach()
find_package(Iconv REQUIRED)
gradus_define_files_target()
target_link_libraries(gradus_files INTERFACE gradus_pcre2 gradus_utf8proc gradus_compression gradus_csv)

set(apps ${PROJECT_SOURCE_DIR}/apps)

# For code in which no time is spent. The kernels are `extern` there, so it holds no copy of them.
set(gradus_light_optimisation $<$<CONFIG:Release>:-O1>)

# instances/: the models, beyond the library's own gradus_float and gradus_bf16
target_include_directories(gradus_float INTERFACE ${apps})
add_library(gradus_double STATIC EXCLUDE_FROM_ALL common/instances/double.cpp)
target_link_libraries(gradus_double PUBLIC gradus_bf16)
add_library(gradus_double_derivatives STATIC EXCLUDE_FROM_ALL common/instances/double_derivatives.cpp)
target_link_libraries(gradus_double_derivatives PUBLIC gradus_double gradus_derivatives)
target_compile_options(gradus_double_derivatives PRIVATE ${gradus_light_optimisation})

# Makes TARGET quick to compile: no optimisation, and one precompiled header of the engine.
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(gradus_unoptimised OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(gradus_unoptimised PRIVATE gradus_bf16)
target_compile_options(gradus_unoptimised PRIVATE -O0 -g0)
target_precompile_headers(gradus_unoptimised PRIVATE common/instances/models.hpp)
function(gradus_build_quickly target)
  target_compile_options(${target} PRIVATE -O0 -g0)
  target_precompile_headers(${target} REUSE_FROM gradus_unoptimised)
endfunction()

# The models on a CUDA backend, which may be the emulated one.
function(gradus_cuda_models name backend)
  add_library(${name} INTERFACE)
  foreach(part files bf16 float derivatives)
    add_library(${name}_${part} STATIC EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/apps/common/instances/cuda_${part}.cpp)
    target_link_libraries(${name}_${part} PUBLIC ${backend} gradus_bf16)
  endforeach()
  target_link_libraries(${name} INTERFACE ${name}_files)
  target_link_libraries(${name}_derivatives PUBLIC ${name}_bf16)
  target_link_libraries(${name}_bf16 PUBLIC ${name}_float)
  target_link_libraries(${name}_files PUBLIC ${name}_bf16 gradus_files)
endfunction()

if(GRADUS_BUILDS_CUDA)
  set_source_files_properties(common/instances/cuda_float.cpp common/instances/cuda_bf16.cpp
                              common/instances/cuda_files.cpp common/instances/cuda_derivatives.cpp
                              PROPERTIES LANGUAGE CUDA)
  gradus_cuda_models(gradus_cuda_models gradus_cuda)
endif()

# Adds embedded::NAME(), the text of FILE, to gradus_embedded.
add_library(gradus_embedded STATIC)
target_include_directories(gradus_embedded PRIVATE ${apps})
function(gradus_embed name file)
  add_custom_command(
    OUTPUT ${name}.cpp
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DFILE=${file} -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp -P
            ${apps}/common/embed.cmake
    DEPENDS ${file} ${apps}/common/embed.cmake
    VERBATIM)
  target_sources(gradus_embedded PRIVATE ${name}.cpp)
endfunction()

file(ARCHIVE_EXTRACT INPUT ${apps}/common/sources/default_corpus.tar.xz DESTINATION ${CMAKE_CURRENT_BINARY_DIR})
gradus_embed(default_corpus ${CMAKE_CURRENT_BINARY_DIR}/default_corpus.txt)
foreach(file common/pages/page.html common/pages/page.css common/pages/page.js compare_ffn/report/report.html
             inspect/inspect.html inspect/inspect.css inspect/inspect.js inspect/widgets.js inspect/attention.js
             inspect/causes.js)
  cmake_path(GET file FILENAME name)
  string(REPLACE "." "_" name ${name})
  gradus_embed(${name} ${apps}/${file})
endforeach()

# cli/. Each library is compiled as one file, which parses and instantiates the headers once.
add_library(gradus_cli STATIC common/cli/command_line.cpp common/cli/flags.cpp common/cli/migration.cpp common/cli/program.cpp
                              common/cli/progress.cpp common/cli/stored_config.cpp common/cli/terminal.cpp common/cli/toml.cpp)
target_include_directories(gradus_cli PUBLIC ${apps})
target_link_libraries(gradus_cli PUBLIC gradus_files PRIVATE CLI11::CLI11 gradus_toml)
target_compile_options(gradus_cli PRIVATE ${gradus_light_optimisation})

# The object library NAME, which calls the `register_extensions` of HEADER, if that is not empty.
function(gradus_extension_library name header)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/apps/common/cli/extensions.cpp)
  target_link_libraries(${name} PUBLIC ${ARGN})
  if(header)
    target_compile_definitions(${name} PRIVATE GRADUS_EXTENSIONS="${header}")
  endif()
  if(gradus_double IN_LIST ARGN)
    target_compile_definitions(${name} PRIVATE GRADUS_EXTENSIONS_IN_DOUBLE)
  endif()
endfunction()

gradus_extension_library(gradus_extensions "${GRADUS_EXTENSIONS}" gradus_bf16 gradus_files)
gradus_extension_library(gradus_extensions_in_double "${GRADUS_EXTENSIONS}" gradus_double gradus_files)
if(GRADUS_EXTENSIONS)
  target_link_libraries(gradus_extensions PUBLIC gradus_derivatives)  # A layer may call `grad`.
  target_link_libraries(gradus_extensions_in_double PUBLIC gradus_double_derivatives)
  foreach(library gradus_extensions gradus_extensions_in_double)
    if(GRADUS_BUILDS_CUDA)
      set_source_files_properties(common/cli/extensions.cpp PROPERTIES LANGUAGE CUDA)
      target_link_libraries(${library} PUBLIC gradus_cuda_models gradus_cuda_models_derivatives)
    else()
      target_precompile_headers(${library} PRIVATE common/instances/models.hpp <gradus/check/register_op.hpp>)
    endif()
  endforeach()
endif()

# sources/. The readers and the tokenizers are fully optimised.
add_library(gradus_remote STATIC common/hub/download.cpp common/hub/file_hash.cpp common/hub/http.cpp
                                 common/hub/hub.cpp common/hub/hub_cache.cpp common/hub/hub_settings.cpp
                                 common/sources/parquet.cpp)
target_link_libraries(gradus_remote PUBLIC gradus_cli PRIVATE gradus_downloads)
target_compile_options(gradus_remote PRIVATE ${gradus_light_optimisation})
add_library(gradus_jinja STATIC common/sources/jinja.cpp)
target_include_directories(gradus_jinja PUBLIC ${apps})
target_link_libraries(gradus_jinja PUBLIC gradus_files PRIVATE gradus_minja)
target_compile_options(gradus_jinja PRIVATE ${gradus_light_optimisation})
add_library(gradus_sources STATIC common/sources/prompter.cpp common/sources/inputs.cpp common/sources/stored_model.cpp)
target_link_libraries(gradus_sources PUBLIC gradus_remote gradus_embedded gradus_jinja)
set_target_properties(gradus_cli gradus_remote gradus_sources PROPERTIES UNITY_BUILD ON)

if(TARGET gradus_arrow)
  add_executable(parquet_rows common/sources/parquet_rows.cpp)
  target_link_libraries(parquet_rows PRIVATE gradus_arrow)
  target_compile_options(parquet_rows PRIVATE -O0)
  target_compile_definitions(gradus_remote PRIVATE GRADUS_PARQUET_ROWS="$<TARGET_FILE:parquet_rows>")
  add_dependencies(gradus_remote parquet_rows)
endif()

# settings/, and the files of models. What comes after shares one precompiled header.
add_library(gradus_precompiled OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(gradus_precompiled PRIVATE gradus_bf16 gradus_files)
target_compile_options(gradus_precompiled PRIVATE ${gradus_light_optimisation})
target_precompile_headers(gradus_precompiled PRIVATE common/precompiled.hpp)

function(gradus_use_precompiled_header target)
  target_compile_options(${target} PRIVATE ${gradus_light_optimisation})
  target_precompile_headers(${target} REUSE_FROM gradus_precompiled)
  gradus_silence_intrinsic_warnings(${target} PRIVATE)
  if(NOT target STREQUAL gradus_model_files)  # It has what the header declares extern.
    target_link_libraries(${target} PRIVATE gradus_model_files)
  endif()
endfunction()

function(gradus_app_library name)
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${ARGN})
  gradus_use_precompiled_header(${name})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON)
endfunction()

add_library(gradus_model_files STATIC EXCLUDE_FROM_ALL common/instances/cpu_files.cpp)
target_link_libraries(gradus_model_files PUBLIC gradus_bf16 gradus_files)
gradus_use_precompiled_header(gradus_model_files)

gradus_app_library(gradus_settings common/settings/setup.cpp common/settings/setup_data.cpp
                   common/settings/setup_flags.cpp common/settings/setup_passes.cpp)
target_link_libraries(gradus_settings PUBLIC gradus_sources gradus_model_files)

# pages/
add_library(gradus_figures STATIC common/pages/figure.cpp)
target_include_directories(gradus_figures PUBLIC ${apps})
target_link_libraries(gradus_figures PUBLIC gradus)
add_library(gradus_pages STATIC common/pages/page.cpp)
target_link_libraries(gradus_pages PUBLIC gradus_figures gradus_files gradus_embedded)
foreach(library gradus_figures gradus_pages)
  target_compile_options(${library} PRIVATE ${gradus_light_optimisation})
endforeach()
