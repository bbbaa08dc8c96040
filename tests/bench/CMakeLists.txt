add_custom_target(benchmarks)

function(gradus_benchmark name)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE gradus_bf16 ${ARGN})
  add_dependencies(benchmarks bench_${name})
endfunction()

gradus_benchmark(parts)
gradus_benchmark(cores)
gradus_benchmark(op_times)
target_include_directories(bench_op_times PRIVATE ..)

if(TARGET gradus_onednn)
  gradus_benchmark(gemm ${GRADUS_ONEDNN})
  target_include_directories(bench_gemm SYSTEM PRIVATE ${GRADUS_ONEDNN_HEADERS})
endif()
