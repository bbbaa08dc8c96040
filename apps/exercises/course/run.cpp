#include "exercises/course/run.hpp"

#include <cstdio>

#include "common/embedded.hpp"
#include "exercises/course/exercises.hpp"
#include "exercises/course/own_work.hpp"
#include "exercises/course/step.hpp"
#include "exercises/course/tensors.hpp"
#include "gradus/data/corpus/text_reader.hpp"

namespace gradus::course {

namespace {

struct Exercise {
  const char* name;
  void (*check)();
  std::vector<std::string> off_limits{};
  void (*train_on)(const std::string& text) = nullptr;
  void (*show)() = nullptr;
  void (*open)(const std::string& folder) = nullptr;
};

const Exercise& exercise(int number) {
  static const std::vector<Exercise> all{
      {"1_autograd", check_autograd, {"Tensor"}},
      {"2_backward", check_backward, {"Tensor<float, gradus::Cpu>::backward", "detail::sum_to", "grad", "vjp"}},
      {"3_bpe", check_bpe, {"data"}},
      {"4_softmax",
       check_softmax,
       {"softmax", "log_softmax", "cross_entropy", "Tensor<float, gradus::Cpu>::backward"}},
      {"5_norm_and_rope", check_norm_and_rope, {"rms_norm", "rope", "rope_table", "nn"}},
      {"6_attention", check_attention, {"attention", "packed_attention", "nn"}},
      {"7_optimisers", check_optimisers, {"optim"}},
      {"8_gpt", check_gpt, {"gated", "nn", "optim"}, train_and_sample},
      {"9_kv_cache", check_kv_cache, {"attention", "nn"}},
      {"10_online_softmax", check_online_softmax, {"attention", "packed_attention"}},
      {"11_flops", check_flops, {"nn", "train"}, nullptr, show_profile},
      {"12_dsmfn", check_dsmfn, {"gated_branches", "mean_and_deviation", "nn"}, compare_with_swiglu},
      {"13_training", check_training_loop, {"nn", "optim", "train"}, show_overfitting},
      {"14_gpt2", check_gpt2, {"layer_norm", "attention", "nn", "io"}, nullptr, nullptr, match_published_gpt2},
      {"15_scaling", check_scaling, {}, test_scaling_law},
      {"16_chat", check_chat, {"cross_entropy", "nn", "train"}, nullptr, tune_assistant}};
  return all.at(static_cast<std::size_t>(number - 1));
}

std::string training_text(int number, const char* file) {
  constexpr std::size_t kLeastBytes = 20'000, kMostBytes = 400'000;
  if (exercise(number).open != nullptr) return "";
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

int run(std::initializer_list<int> exercises, const char* object_file, const char* path) {
  std::ignore = std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const int number = *std::rbegin(exercises);
  try {
    const std::string text = training_text(number, path);
    set_quiet(true);
    for (const int used : exercises) {
      if (used != number) check_used(used, number);
    }
    set_quiet(false);
    step("the work is your own", [&] {
      std::vector<std::string> names = exercise(number).off_limits;
      names.emplace_back("composed");
      expect_own_work(object_file, names);
    });
    exercise(number).check();
    if (exercise(number).train_on != nullptr) exercise(number).train_on(text);
    if (exercise(number).show != nullptr) exercise(number).show();
    if (exercise(number).open != nullptr) exercise(number).open(path != nullptr ? path : "");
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
