# Each folder is a program, but for common/, which they share. build/apps/NAME is the program itself, so these folders
# are included and not added.
include(common/common.cmake)

add_custom_target(gradus_programs)
add_custom_target(gradus_apps)  # With the lessons and the examples
add_dependencies(gradus_apps gradus_programs)

# The library NAME_parts: all of a program but its main.cpp. It needs neither a GPU nor a user's extensions.
function(gradus_parts name)
  list(TRANSFORM ARGN PREPEND ${name}/)
  gradus_app_library(${name}_parts ${ARGN})
  target_link_libraries(${name}_parts PUBLIC gradus_settings)
endfunction()

function(gradus_app name)
  add_executable(${name} ${name}/main.cpp)
  add_dependencies(gradus_programs ${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# A program that runs a model, on any device of this build and with the user's extensions.
function(gradus_model_app name extensions)
  gradus_app(${name} ${extensions} ${ARGN} gradus_settings)
  if(GRADUS_BUILDS_CUDA)
    set_source_files_properties(${name}/main.cpp PROPERTIES LANGUAGE CUDA)
    target_link_libraries(${name} PRIVATE gradus_cuda_models)
  elseif(NOT name STREQUAL bench)  # It times loops of its own.
    gradus_use_precompiled_header(${name})
  endif()
endfunction()

gradus_parts(train_gpt job.cpp job_store.cpp job_tuning.cpp reporter.cpp)
add_library(gradus_launch STATIC train_gpt/launch.cpp)
target_link_libraries(gradus_launch PUBLIC gradus_cli PRIVATE gradus_mpi)
target_compile_options(gradus_launch PRIVATE ${gradus_light_optimisation})
gradus_model_app(train_gpt gradus_extensions train_gpt_parts gradus_launch)
if(GRADUS_BUILDS_CUDA)
  target_link_libraries(train_gpt PRIVATE $<TARGET_NAME_IF_EXISTS:gradus_nccl>)
endif()

gradus_model_app(generate gradus_extensions)
gradus_model_app(evaluate gradus_extensions)
gradus_model_app(bench gradus_extensions)
gradus_app(prepare gradus_sources)
gradus_app(fetch_fineweb gradus_sources)

# The op tables take far longer to compile than to run, so they are not optimised.
add_library(op_table STATIC EXCLUDE_FROM_ALL gradcheck/op_table.cpp)
gradus_build_quickly(op_table)
target_link_libraries(op_table PRIVATE gradus_double)
gradus_parts(gradcheck findings.cpp model.cpp ops.cpp request.cpp reference.cpp)
target_link_libraries(gradcheck_parts PUBLIC op_table gradus_double_derivatives)
gradus_model_app(gradcheck gradus_extensions_in_double gradcheck_parts $<TARGET_NAME_IF_EXISTS:gradus_cuda_models_derivatives>)

gradus_parts(compare_ffn equal_time.cpp fingerprint.cpp folder.cpp request.cpp study.cpp trial.cpp variant.cpp
             report/charts.cpp report/report.cpp report/sweep.cpp report/table.cpp)
target_link_libraries(compare_ffn_parts PUBLIC gradus_pages)
gradus_model_app(compare_ffn gradus_extensions compare_ffn_parts)

gradus_parts(inspect attribution.cpp curves.cpp inspection.cpp page_data.cpp)
target_link_libraries(inspect_parts PUBLIC gradus_pages)
gradus_model_app(inspect gradus_extensions inspect_parts)

add_subdirectory(lessons)
add_subdirectory(examples)
add_subdirectory(exercises)
