// gradcheck on a model.

#include "common/outputs.hpp"
#include "common/sources/stored_model.hpp"
#include "gradcheck/findings.hpp"
#include "gradus/check/check.hpp"
#include "gradus/data/corpus.hpp"
#include "gradus/io/model_folder.hpp"

namespace gradus::apps {

namespace {

constexpr Index kLargeModel = 1'000'000, kDefaultWindow = 16, kLongestDiagnosedWindow = 256;

/// Gains start at one, and biases, scores and the router's last layer at zero, which would hide faults.
void perturb_constant_parameters(const nn::Gpt<double>& model, const Rng& rng) {
  for (const auto& parameter : model.parameters()) {
    const std::vector<double> values = parameter.value.to_vector();
    if (std::adjacent_find(values.begin(), values.end(), std::not_equal_to()) != values.end()) continue;
    Rng source = rng.stream(parameter.name);
    const auto weights = parameter.value.detach();
    weights.copy_(weights + randn<double>(weights.shape(), source) * 0.2);
  }
}

/// The text of --data, or else random ids.
class Tokens {
 public:
  Tokens(const CheckRequest& request, const std::optional<data::Tokenizer>& tokenizer, Index vocab, const Rng& rng)
      : vocab_(vocab), rng_(rng) {
    if (request.data.empty()) {
      request.inputs.check_effect({}, 0);
      return;
    }
    const data::Sources& sources = request.sources;
    stream_ = request.inputs.read_tokens(sources, request.inputs.for_reading(tokenizer, sources));
    stream_->verify(vocab);
    require(stream_->size() >= 2, "flags", "{} has {} tokens, but a check needs at least 2", stream_->name(),
            stream_->size());
  }

  std::string name() const { return stream_ ? "tokens of " + stream_->name() : "random tokens"; }

  /// The windows are shorter if the text is.
  data::Batch<> batch(Index sequences, Index time) {
    if (!stream_) return {randint(0, vocab_, {sequences, time}, rng_), randint(0, vocab_, {sequences, time}, rng_)};
    return data::Loader(*stream_, std::min(time, stream_->size() - 1), rng_).batch(0, sequences);
  }

 private:
  std::optional<data::TokenStream> stream_;
  Index vocab_;
  Rng rng_;
};

check::Report compare_with_composed(const nn::Gpt<double>& model, const data::Batch<>& batch, Index order) {
  const bool was_training = model.is_training();
  if (model.config().dropout > 0) model.eval();
  check::Report report = check::compare(
      subject_of_order(order, model, [&] { return check::composed_loss(model, batch.inputs, batch.targets); }),
      loss_subject(model, batch, order), check::kModelTolerance<double>);
  model.train(was_training);
  return report;
}

}  // namespace

Findings check_model(const CheckRequest& request, const std::vector<ComparisonTarget>& targets) {
  const bool is_stored = !request.model.empty();
  const io::Path folder = is_stored ? model_folder(request.model) : io::Path();
  const std::optional<data::Tokenizer> tokenizer =
      is_stored ? tokenizer_for(folder, request.tokenizer)
                : named_tokenizer(request.tokenizer.empty() ? "bytes" : request.tokenizer);
  nn::GptConfig config = is_stored ? io::load_config(folder) : request.fresh.config;
  if (!is_stored) config.vocab = tokenizer->size();
  const Index window =
      request.given("context") ? request.fresh.config.context : std::min(config.context, kDefaultWindow);
  require(window <= config.context, "flags", "--context must be at most the model's {}; got {}", config.context,
          window);
  const Rng rng{static_cast<std::uint64_t>(request.common.seed)};
  Tokens tokens(request, tokenizer, config.vocab, rng.stream("tokens"));

  const auto model = model_to_check<double, Cpu>(request, config);
  if (is_stored) {
    io::load_weights(model, folder);
  } else {
    perturb_constant_parameters(model, rng.stream("roughen"));
  }
  set_stage(request, model);
  const bool is_large = model.parameter_count() >= kLargeModel;
  const data::Batch<> batch = tokens.batch(request.batch.value_or(is_large ? 1 : 2), window);
  const check::Subject subject = loss_subject(model, batch, request.order);
  // Written now too, so that a bad path shows before the wait.
  if (!request.graph.empty()) detail::write_output(request.graph, check::to_dot(subject));

  Findings findings{fmt::format("{}: {} with {}, {} layers of width {}, {} parameters, on {} x {} {}{}",
                                is_stored ? folder.string() : "A new model", config.arch,
                                nn::Variant(config.ffn).name(), config.layers, config.dim,
                                count_text(static_cast<double>(model.parameter_count())), batch.inputs.size(0),
                                batch.inputs.size(1), tokens.name(), request.order == 2 ? ", to second order" : ""),
                    request.tolerance};
  Progress progress("parameter", 0, std::ssize(subject.variables()));
  findings.differences = check::gradcheck(subject, {.tolerance = request.tolerance,
                                                    .small = request.small.value_or(is_large ? 4 : 64),
                                                    .directions = request.directions.value_or(is_large ? 1 : 2),
                                                    .samples = request.samples.value_or(is_large ? 2 : 8),
                                                    .seed = static_cast<std::uint64_t>(request.common.seed),
                                                    .on_progress = [&](Index done) { progress.update(done, ""); }});
  if (std::string_view(findings.verdict()) == "failed") {  // The other checks need a correct reference.
    if (!request.graph.empty() && !detail::is_stream(request.graph))
      detail::write_output(request.graph, check::to_dot(subject, findings.differences));
    return findings;
  }

  findings.comparisons.push_back(
      {"composed", check::kModelTolerance<double>, compare_with_composed(model, batch, request.order)});
  for (const ComparisonTarget& target : targets) {
    findings.comparisons.push_back(
        {target.name, target.model_tolerance(),
         check::compare(target.copy_model(model, batch), subject, target.model_tolerance())});
  }
  const Index time = std::min({config.context, kLongestDiagnosedWindow, request.diagnose_tokens});
  const data::Batch<> diagnosis_batch = tokens.batch(request.diagnose_tokens / time, time);
  findings.diagnosis = check::diagnose(loss_subject(model, diagnosis_batch));
  findings.diagnosed_tokens = diagnosis_batch.inputs.numel();
  return findings;
}

}  // namespace gradus::apps
