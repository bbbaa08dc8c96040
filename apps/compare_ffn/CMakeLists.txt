add_library(gradus_comparison STATIC charts.cpp variant.cpp folder.cpp report.cpp request.cpp study.cpp table.cpp trial.cpp)
target_link_libraries(gradus_comparison PUBLIC gradus_support gradus_pages)
target_compile_options(gradus_comparison PRIVATE -O0)
set_target_properties(gradus_comparison PROPERTIES UNITY_BUILD ON)
