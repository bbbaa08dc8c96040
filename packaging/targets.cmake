# gradus::NAME is imported, and no alias, so that a library which links it can be exported.
function(gradus_publish name target)
  add_library(gradus::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(gradus::${name} INTERFACE ${target})
endfunction()

# Defines the library's targets, in a checkout and in an installation alike. A dependency that has no target must have its
# headers among the folders given.
function(gradus_define_targets)
  add_library(gradus INTERFACE)
  gradus_publish(gradus gradus)
  target_include_directories(gradus INTERFACE ${ARGN})
  target_compile_features(gradus INTERFACE cxx_std_20)
  target_link_libraries(gradus INTERFACE Threads::Threads)
  if(TARGET Eigen3::Eigen)
    target_link_libraries(gradus INTERFACE Eigen3::Eigen)
  endif()
  if(TARGET fmt::fmt-header-only AND (GRADUS_FMT_AS_HEADERS OR NOT TARGET fmt::fmt))
    target_link_libraries(gradus INTERFACE fmt::fmt-header-only)
  elseif(TARGET fmt::fmt)
    target_link_libraries(gradus INTERFACE fmt::fmt)
    target_compile_definitions(gradus INTERFACE GRADUS_LINKED_FMT)
  endif()
  gradus_define_compiled_target(${ARGV0}/gradus/compiled)
endfunction()

# For the users of a precompiled header, which loses the pragmas of backend/cpu/intrinsic_warnings.hpp.
function(gradus_silence_intrinsic_warnings target scope)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
    target_compile_options(${target} ${scope} $<$<COMPILE_LANGUAGE:CXX>:-Wno-maybe-uninitialized>)
  endif()
endfunction()

# gradus::compiled: the common templates, built from `folder` with the project's own flags, and a precompiled header.
# Nothing is built unless a target links it.
function(gradus_define_compiled_target folder)
  foreach(element float bf16 derivatives)
    add_library(gradus_${element} STATIC EXCLUDE_FROM_ALL ${folder}/${element}.cpp)
    if(NOT CMAKE_PROJECT_NAME STREQUAL gradus)
      set_target_properties(gradus_${element} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
  endforeach()
  target_link_libraries(gradus_float PUBLIC gradus INTERFACE gradus_bf16)  # Muon uses bf16 where the CPU has it.
  target_link_libraries(gradus_bf16 PUBLIC gradus_float)
  target_link_libraries(gradus_derivatives PUBLIC gradus_bf16)
  gradus_silence_intrinsic_warnings(gradus_derivatives INTERFACE)
  add_library(gradus_compiled INTERFACE)
  gradus_publish(compiled gradus_compiled)
  target_link_libraries(gradus_compiled INTERFACE gradus_derivatives)
  target_precompile_headers(gradus_compiled INTERFACE $<$<COMPILE_LANGUAGE:CXX>:${folder}/compiled.hpp>)
endfunction()

# What gradus/io, gradus/data and gradus/train need beyond the engine.
function(gradus_define_files_target)
  add_library(gradus_files INTERFACE)
  gradus_publish(files gradus_files)
  target_link_libraries(gradus_files INTERFACE gradus nlohmann_json::nlohmann_json Iconv::Iconv)
endfunction()

function(gradus_define_cuda_target)
  add_library(gradus_cuda INTERFACE)
  gradus_publish(cuda gradus_cuda)
  target_link_libraries(gradus_cuda INTERFACE gradus CUDA::cudart_static CUDA::cublas CUDA::cublasLt)
  # Without this, Eigen's host code is scalar under nvcc.
  target_compile_definitions(gradus_cuda INTERFACE EIGEN_NO_CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # It does not know that nvcc has C++20.
    target_compile_options(gradus_cuda INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  else()
    target_compile_features(gradus_cuda INTERFACE $<$<BOOL:${CMAKE_CUDA_COMPILER_LOADED}>:cuda_std_20>)
  endif()
  gradus_add_cudnn()
endfunction()

# For another project: gradus::files if its libraries are at hand, and gradus::cuda if the project has CUDA.
macro(gradus_define_optional_targets)
  if(NOT TARGET nlohmann_json::nlohmann_json)
    find_package(nlohmann_json 3.10 QUIET)
  endif()
  find_package(Iconv QUIET)
  if(TARGET nlohmann_json::nlohmann_json AND TARGET Iconv::Iconv)
    gradus_define_files_target()
  endif()
  if(CMAKE_CUDA_COMPILER_LOADED)
    find_package(CUDAToolkit 12 QUIET)
    if(TARGET CUDA::cublasLt)
      gradus_define_cuda_target()
    endif()
  endif()
endmacro()
