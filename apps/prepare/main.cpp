// Tokenizes a corpus once, into token files that training maps.

#include "prepare/prepare.hpp"

#include "common/cli/program.hpp"
#include "common/sources/inputs.hpp"
#include "gradus/data/corpus.hpp"
#include "gradus/train/stop_request.hpp"

namespace {

using namespace gradus;

constexpr const char* kExamples = R"(  prepare texts/ --tokenizer bpe:8192 --out corpus
  prepare web-*.jsonl.zst --tokenizer openai-community/gpt2 --out corpus --val-fraction 0.01)";

struct Request {
  apps::CommonFlags common;
  apps::InputFlags reading;
  std::vector<std::string> inputs;
  std::string tokenizer = "bytes", out;
  data::PrepareOptions options;
};

void report(const Request& request, const data::Prepared& prepared, Index vocab, double seconds) {
  const auto [documents, tokens, bytes] = prepared.counts;
  if (request.common.json) {
    apps::print_json({{"documents", documents},
                      {"tokens", tokens},
                      {"bytes", bytes},
                      {"files", std::vector<std::string>(prepared.files.begin(), prepared.files.end())},
                      {"val_tokens", prepared.validation_tokens},
                      {"vocab", vocab},
                      {"tokenizing_seconds", seconds},
                      {"peak_rss_mb", static_cast<double>(detail::peak_resident_bytes()) / 1e6}});
    return;
  }
  apps::print(fmt::format("documents  {}\ntext       {}\ntokens     {}, of which {} validate\nids        {}\n",
                          documents, detail::byte_size(static_cast<double>(bytes)), tokens,
                          prepared.validation_tokens, vocab));
  apps::print(fmt::format("To train: train_gpt --data {}\n", request.out));
}

data::Prepared prepare_text(const Request& request, const detail::PreparedFolder& folder,
                            const data::Sources& sources, const apps::ChosenTokenizer& chosen) {
  const train::StopRequest stop;
  data::ReadOptions reading = request.reading.options(chosen.tokenizer);
  reading.on_progress = [show = reading.on_progress](Index done, Index total) {
    show(done, total);
    if (train::StopRequest::signal_number() == 0) return;
    apps::note("Stopped; no token files were written");
    throw apps::Exit{128 + train::StopRequest::signal_number()};
  };
  bool has_checked_flags = false;  // The training files come first, and then those that validate.
  reading.on_read = [&](Index /*documents*/, Index records) {
    if (!std::exchange(has_checked_flags, true)) request.reading.check_effect(sources.texts, records);
  };
  data::Prepared prepared =
      detail::prepare_into(folder, sources.texts, sources.validation_texts, reading, request.options);
  data::TokenStream validation;
  for (const io::Path& file : prepared.files) {
    if (file.filename().string().starts_with("val_"))
      validation.append(data::open_token_file(folder.partial() / file.filename()));
  }
  chosen.require_unlearned(validation);
  return prepared;
}

data::Prepared prepare_examples(const Request& request, const detail::PreparedFolder& folder,
                                const data::Sources& sources, const data::Tokenizer& tokenizer) {
  data::Examples training = request.reading.read_examples(sources.texts, tokenizer), validation;
  if (!sources.validation_texts.empty()) {
    validation = request.reading.read_examples(sources.validation_texts, tokenizer);
  } else if (const Index count = apps::validation_examples(training, request.options.validation_fraction);
             count > 0) {
    const Index all = std::ssize(training.list);
    validation = training.slice(all - count, all);
    training = training.slice(0, all - count);
  }
  data::Prepared prepared{{}, validation.tokens.size()};
  detail::prepare_examples_into(folder, "train", training, tokenizer, request.options.shard_tokens, prepared);
  detail::prepare_examples_into(folder, "val", validation, tokenizer, request.options.shard_tokens, prepared);
  return prepared;
}

void prepare(Request& request) {
  require(!request.inputs.empty(), "flags", "name the INPUT: text, JSON Lines, CSV or Parquet files, or folders");
  require(!request.out.empty(), "flags", "name the folder for the token files with --out");
  data::Sources sources = request.reading.find_for_training(request.inputs);
  require(sources.holds_text(), "flags", "{} holds tokens already; give it to train_gpt --data",
          request.inputs.front());
  detail::require_training_files(sources);
  apps::note_test_split(sources);
  std::vector<io::Path>& held_out = sources.validation_texts;
  if (!held_out.empty()) {
    apps::note(fmt::format("{} the validation split: {}",
                           request.options.validation_fraction ? "--val-fraction replaces" : "Kept apart",
                           detail::first_and_count(held_out)));
    if (request.options.validation_fraction) held_out.clear();
  }
  const detail::PreparedFolder folder(request.out, request.options.overwrite);
  apps::ChosenTokenizer chosen = request.reading.tokenizer(
      request.tokenizer, sources, held_out.empty() ? request.options.validation_fraction : 0.0);
  chosen.tokenizer = request.reading.for_reading(chosen.tokenizer, sources).value();
  if (!detail::DocumentMarks(chosen.tokenizer).separator())
    apps::note("The tokenizer has no end-of-text token, so nothing separates documents");

  const apps::Stopwatch clock;
  const data::Prepared prepared = request.reading.holds_examples(sources)
                                      ? prepare_examples(request, folder, sources, chosen.tokenizer)
                                      : prepare_text(request, folder, sources, chosen);
  folder.commit(chosen.tokenizer);
  apps::Progress::clear();
  report(request, prepared, chosen.tokenizer.size(), clock.seconds());
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("prepare", [&] {
    Request request;
    apps::Flags flags("prepare", "Turn a corpus into token files.", kExamples);
    flags.add("INPUT", &request.inputs, "Text, JSON Lines, CSV (plain, .gz or .zst) or Parquet files, or folders");
    request.common.declare(flags);
    flags.group("Data");
    flags.add("tokenizer", &request.tokenizer, "bytes, bpe:N to learn N ids, a tokenizer.json or a model");
    request.reading.declare(flags);
    flags.group("Output");
    flags.add("out", &request.out, "The folder for the token files");
    flags
        .add("val-fraction", &request.options.validation_fraction,
             "The share of tokens, from the end, that validates [0.1, up to 1,048,576 tokens]")
        .range(0, 0.999);
    flags.add("shard-tokens", &request.options.shard_tokens, "Tokens in a file").range(1, 2e9);
    flags.add("overwrite", &request.options.overwrite, "Replace the token files in --out");
    flags.parse(argc, argv);
    flags.note_unused({"seed", "device", "dtype", "tf32", "attention-kernel", "memory-limit"}, "on tokenizing");
    if (request.common.threads > 0) cpu::set_threads(static_cast<int>(request.common.threads));
    prepare(request);
  });
}
