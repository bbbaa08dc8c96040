#include "gradcheck/request.hpp"

#include <unistd.h>

#include <cmath>
#include <cstdlib>

namespace gradus::apps {

namespace {
constexpr const char* kCheckExamples = R"(  gradcheck
  gradcheck --ops --order 2
  gradcheck --arch gpt2 --ffn gelu --dropout 0.1 --graph graph.dot
  gradcheck runs/run-1 --data book.txt)";
}  // namespace

CheckRequest::CheckRequest(int count, const char* const* arguments)
    : flags_("gradcheck", "Check gradients against finite differences, and name the op that is wrong.",
             kCheckExamples) {
  fresh.config = {.context = 16, .layers = 2, .dim = 32};
  declare_flags();
  flags_.parse(count, arguments);
  fresh.gather(flags_);

  if (ops) {
    require(model.empty(), "flags", "--ops checks the ops and no model; leave out it or '{}'", model);
    require(!given("context"), "flags", "--context does not apply to --ops");
    reject_flags({"Model", "DSMFN", "Input"}, "to --ops");
  } else if (!model.empty()) {
    reject_flags({"Model", "DSMFN"}, "to a stored MODEL, which has its own settings");
  }
  require(ops || !given("only"), "flags", "--only chooses among the ops, so it needs --ops");
  require(graph.empty() || !ops, "flags", "--graph draws a model, and does not apply to --ops");
  require(!given("stage") || model.empty(), "flags",
          "--stage does not apply to a stored MODEL, whose training is over");

  sources = inputs.find(data);

  // Weights of this size keep activations near 1, where every op is visibly curved.
  if (!given("init-deviation")) fresh.config.init_deviation = 1 / std::sqrt(static_cast<double>(fresh.config.dim));
  if (!given("dim") && !given("heads")) fresh.config.heads = 4;
}

void CheckRequest::declare_flags() {
  flags_.add("MODEL", &model, "A model or a run; by default a small new GPT");
  common.declare(flags_);
  flags_.add("color", &colour_, "auto colours a terminal, unless NO_COLOR is set")
      .one_of({"auto", "always", "never"});

  flags_.group("Check");
  flags_.add("ops", &ops, "Check every op in place of a model");
  flags_.add("order", &order, "2 checks the gradients of the gradients").range(1, 2);
  flags_.add("only", &only, "With --ops, just those whose name contains this");
  flags_.add("graph", &graph, "Write the autograd graph to this .dot file");
  flags_.add("tolerance", &tolerance, "The relative error that finite differences allow").range(1e-12, 0.5);
  flags_.add("small", &small, "Check every element of tensors up to this size [64; 4 from 1M parameters]");
  flags_.add("directions", &directions, "Random directions in a larger tensor [2; 1 from 1M parameters]")
      .range(1, 1e6);
  flags_.add("samples", &samples, "Single elements of a larger tensor [8; 2 from 1M parameters]").range(0, 1e6);

  flags_.group("Input");
  flags_.add("data", &data, "Text files, folders or token files; by default random tokens");
  flags_.add("batch", &batch, "Sequences to check on [2; 1 from 1M parameters]").range(1, 1e6);
  flags_.add("diagnose-tokens", &diagnose_tokens, "Tokens behind the table of layers").range(1, 1e7);
  flags_.add("tokenizer", &tokenizer, "For a model that has none: bytes, a tokenizer.json or a model");
  inputs.declare(flags_);
  flags_.add("stage", &stage, "Set a new model's schedules to this share of training").range(0, 1);

  fresh.declare(flags_);
}

void CheckRequest::reject_flags(const std::vector<std::string>& groups, const char* reason) const {
  for (const Flag& flag : flags_.all()) {
    for (const std::string& group : groups) {
      require(!flag.is_given || !flag.group.starts_with(group) || flag.name == "context", "flags",
              "--{} does not apply {}", flag.name, reason);
    }
  }
}

bool CheckRequest::has_colour() const {
  const char* no_color = std::getenv("NO_COLOR");
  if (colour_ != "auto") return colour_ == "always";
  return isatty(STDOUT_FILENO) != 0 && (no_color == nullptr || *no_color == '\0');
}

}  // namespace gradus::apps
