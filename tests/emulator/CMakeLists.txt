# Stands in for the CUDA runtime and cuBLAS. Its include/ replaces one of the backend's headers.
add_library(gradus_emulator STATIC EXCLUDE_FROM_ALL cublas.cpp cublas_lt.cpp memory.cpp product.cpp runtime.cpp threads.cpp)
target_include_directories(gradus_emulator PUBLIC ..)
target_include_directories(gradus_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gradus_emulator PUBLIC gradus)
set_source_files_properties(product.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_definitions(gradus_emulator INTERFACE GRADUS_CUDA_EMULATOR)
# A kernel loads four numbers through one wider type.
target_compile_options(gradus_emulator INTERFACE "SHELL:-iquote ${CMAKE_CURRENT_SOURCE_DIR}/include" -fno-strict-aliasing)

gradus_cuda_models(gradus_emulated_models gradus_emulator)
foreach(element float bf16)
  target_compile_options(gradus_emulated_models_${element} PRIVATE -O1)
endforeach()

# An app with the emulator as its GPU, in this folder's apps/.
function(gradus_emulated_app name)
  add_executable(emulated_${name} EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/apps/${name}.cpp)
  target_link_libraries(emulated_${name} PRIVATE gradus_emulated_models gradus_support)
  target_compile_options(emulated_${name} PRIVATE -O0)
  set_target_properties(emulated_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY apps)
  add_dependencies(tests emulated_${name})
endfunction()

foreach(app train_gpt generate evaluate)
  gradus_emulated_app(${app})
endforeach()
