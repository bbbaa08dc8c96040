# Stands in for the CUDA runtime and cuBLAS. Its include/ replaces one of the backend's headers.
add_library(gradus_emulator STATIC EXCLUDE_FROM_ALL cublas.cpp cublas_lt.cpp cudnn.cpp memory.cpp product.cpp runtime.cpp threads.cpp)
target_include_directories(gradus_emulator PUBLIC ..)
target_include_directories(gradus_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gradus_emulator PUBLIC gradus)
set_source_files_properties(product.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_definitions(gradus_emulator INTERFACE GRADUS_CUDA_EMULATOR GRADUS_WITH_CUDNN)
# A kernel loads four numbers through one wider type.
target_compile_options(gradus_emulator INTERFACE "SHELL:-iquote ${CMAKE_CURRENT_SOURCE_DIR}/include" -fno-strict-aliasing)

gradus_cuda_models(gradus_emulated_models gradus_emulator)
foreach(element float bf16)
  target_compile_options(gradus_emulated_models_${element} PRIVATE -O1)
endforeach()
target_compile_options(gradus_emulated_models_files PRIVATE -O0)

if(TARGET gradus_nccl)
  add_library(gradus_emulated_nccl STATIC EXCLUDE_FROM_ALL nccl.cpp)
  target_include_directories(gradus_emulated_nccl SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
  target_compile_definitions(gradus_emulated_nccl INTERFACE GRADUS_WITH_NCCL)
  target_compile_options(gradus_emulated_nccl PRIVATE -O0)
  target_link_libraries(gradus_emulated_nccl PRIVATE gradus_emulator gradus_mpi)
endif()
