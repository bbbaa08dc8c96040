#include "exercises/course/run.hpp"

#include <cstdio>

#include "common/embedded.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/step.hpp"
#include "exercises/course/tensors.hpp"
#include "gradus/data/corpus/text_reader.hpp"

namespace gradus::course {

namespace {

struct Exercise {
  const char* name;
  void (*check)();
  void (*train_on)(const std::string& text) = nullptr;
  void (*show)() = nullptr;
};

const Exercise& exercise(int number) {
  static const std::vector<Exercise> all{{"1_autograd", check_autograd},
                                         {"2_backward", check_backward},
                                         {"3_bpe", check_bpe},
                                         {"4_softmax", check_softmax},
                                         {"5_norm_and_rope", check_norm_and_rope},
                                         {"6_attention", check_attention},
                                         {"7_optimisers", check_optimisers},
                                         {"8_gpt", check_gpt, train_and_sample},
                                         {"9_kv_cache", check_kv_cache},
                                         {"10_online_softmax", check_online_softmax},
                                         {"11_flops", check_flops, nullptr, show_profile},
                                         {"12_dsmfn", check_dsmfn, compare_with_swiglu}};
  return all.at(static_cast<std::size_t>(number - 1));
}

std::string training_text(int number, const char* file) {
  constexpr std::size_t kLeastBytes = 20'000, kMostBytes = 400'000;
  require(file == nullptr || exercise(number).train_on != nullptr, "exercise",
          "exercise {} trains on no text, so it takes no DATA", number);
  const std::string text = file != nullptr ? data::read_text(file) : std::string(apps::embedded::default_corpus());
  require(text.size() >= kLeastBytes, "exercise", "DATA must have at least {} bytes; got {}", kLeastBytes,
          text.size());
  return text.substr(0, kMostBytes);
}

void check_used(int used, int number) {
  try {
    exercise(used).check();
  } catch (const Hint& hint) {
    throw Hint{fmt::format(
        "Exercise {0} uses your exercise {1}, which does not pass yet:\n{2}\nFinish it, or add {1} to SKIP to "
        "borrow its solution. SKIP=\"3 5\" borrows two, and SKIP=all every one.",
        number, used, hint.text)};
  }
}

}  // namespace

int run(std::initializer_list<int> exercises, const char* text_file) {
  std::ignore = std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const int number = *std::rbegin(exercises);
  try {
    const std::string text = training_text(number, text_file);
    set_quiet(true);
    for (const int used : exercises) {
      if (used != number) check_used(used, number);
    }
    set_quiet(false);
    exercise(number).check();
    if (exercise(number).train_on != nullptr) exercise(number).train_on(text);
    if (exercise(number).show != nullptr) exercise(number).show();
  } catch (const Hint& hint) {
    fmt::print("{}\nThe task is in docs/exercises/{}.md\n", hint.text, exercise(number).name);
    return 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
  fmt::print("Exercise {} passes.\n", number);
  return 0;
}

}  // namespace gradus::course
