// Every exercise's program. The build gives it the numbers, and links a student's file or a solution for each.

#include "exercises/course/run.hpp"

int main(int argc, char** argv) {
  return gradus::course::run({GRADUS_EXERCISES}, GRADUS_OBJECT_FILE, argc > 1 ? argv[1] : nullptr);
}
