# Programs of the manual, on the public interface alone. Each is build/apps/examples/NAME.
if(TARGET MPI::MPI_CXX AND MPI_CXX_FOUND)
  add_executable(resumable_training resumable_training.cpp)
  target_link_libraries(resumable_training PRIVATE gradus_bf16 gradus_files gradus_mpi)
  target_compile_options(resumable_training PRIVATE -O0 -include gradus/compiled/compiled.hpp)
  add_dependencies(gradus_apps resumable_training)
endif()
