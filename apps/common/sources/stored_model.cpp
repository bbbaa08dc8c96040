#include "common/sources/stored_model.hpp"

#include "common/cli/progress.hpp"
#include "common/hub/hub.hpp"
#include "gradus/data/tokenizer/document_marks.hpp"
#include "gradus/io/hf/model_config.hpp"
#include "gradus/io/hf/shard_index.hpp"
#include "gradus/io/own_files.hpp"
#include "gradus/io/safetensors_format.hpp"

namespace gradus::apps {

namespace {

/// Python's client caches a model under the name that it was given, so a copy of `file` may be under either.
HubRepository with_or_without_owner(const std::string& owner, const std::string& name, const char* file) {
  const HubSettings settings = HubSettings::from_environment();
  const HubRepository with(HubRepository::kModel, owner + "/" + name, settings);
  const HubRepository without(HubRepository::kModel, name, settings);
  return without.is_cached(file) && !with.is_cached(file) ? without : with;
}

/// A mistyped path must not become a request to the hub, so the owner may not be a folder here.
std::optional<HubRepository> hub_repository(const std::string& argument, const char* main_file) {
  if (std::filesystem::exists(argument)) return std::nullopt;
  const std::string name = argument.substr(0, argument.find('@'));
  if (name == "gpt2") return with_or_without_owner("openai-community", argument, main_file);
  if (name == "distilgpt2") return with_or_without_owner("distilbert", argument, main_file);
  const std::string owner = argument.substr(0, argument.find('/'));
  const bool is_local = owner == "runs" || std::filesystem::exists(owner) || argument.ends_with(".json");
  if (is_local || !HubRepository::is_name(argument)) return std::nullopt;
  return HubRepository(HubRepository::kModel, argument);
}

void download_weights(HubRepository& hub) {
  const bool has_only_index = hub.is_cached(detail::kShardIndexFile) && !hub.is_cached(detail::kWeightsFile);
  if (!has_only_index && hub.fetch_if_present(detail::kWeightsFile)) return;
  if (const auto index = hub.fetch_if_present(detail::kShardIndexFile)) {
    for (const std::string& shard : detail::shard_names(*index)) hub.fetch(shard);
  } else {
    hub.fetch(detail::kWeightsFile);  // Asks once more, or says why the file is missing.
  }
}

/// The files that say which token ends a text, and how a chat is written.
void download_tokenizer_settings(HubRepository& hub) {
  const auto config = hub.fetch_if_present("tokenizer_config.json");
  if (config && !detail::json_if_present(*config).contains("chat_template"))
    hub.fetch_if_present("chat_template.jinja");
  if (!config || detail::json_if_present(*config).contains("added_tokens_decoder")) return;
  for (const char* name : {"special_tokens_map.json", "added_tokens.json"}) hub.fetch_if_present(name);
}

io::Path download_model(HubRepository& hub, bool is_whole) {
  io::Path folder = hub.fetch("config.json").parent_path();
  io::load_config(folder);  // An unsupported setting is refused before gigabytes of weights are fetched.
  if (hub.fetch_if_present("tokenizer.json")) download_tokenizer_settings(hub);
  hub.fetch_if_present("generation_config.json");
  download_weights(hub);
  std::string missing;
  for (const std::string name : detail::kCompanionFiles) {
    if (!is_whole && name != "tokenizer.json") continue;
    if (!hub.fetch_if_present(name)) missing += (missing.empty() ? "" : ", ") + name;
  }
  if (is_whole) hub.fetch_folder("additional_chat_templates");
  if (!missing.empty() && !hub.problem().empty())
    note(fmt::format("Going on without {}: {}", missing, hub.problem()));
  hub.record_revision();
  return folder;
}

bool is_published(const detail::Json& config) {
  return !config.contains("gradus_format") || config.contains("gradus_from_published");
}

io::Path with_notes(const io::Path& folder) {
  const io::Path path = folder / "config.json";
  detail::with_json(detail::read_config_json(folder).dump(), path, [&](const detail::Json& json) {
    const detail::ConfigReader reader(json, path);
    reader.read();
    for (const std::string& key : reader.unknown_keys())
      note(fmt::format("{}: {:.60} is not a setting of this model type, and is not applied", path.string(),
                       detail::Json(key).dump()));
  });
  if (const auto step = unfinished_step(folder))
    note(fmt::format("{} is the model after step {} of a run that has not finished", folder.string(), *step));
  return folder;
}

}  // namespace

std::optional<Index> unfinished_step(const io::Path& folder) {
  const io::Path path = folder / detail::kWeightsFile;
  if (!detail::kOwnWeights(path)) return std::nullopt;
  const detail::MappedFile file(path);
  const io::Metadata notes = detail::parse_safetensors(file.bytes(), path).metadata;
  return notes.contains(kStepNote) ? std::optional<Index>(std::strtoll(notes.at(kStepNote).c_str(), nullptr, 10))
                                   : std::nullopt;
}

ModelUsage ModelUsage::of(const io::Path& folder) {
  const io::Path path = folder / "config.json";
  return detail::with_json(detail::read_config_json(folder).dump(), path, [&](const detail::Json& json) {
    ModelUsage usage{json.value("gradus_special_tokens", true), {}, json.value("gradus_dtype", "")};
    // 0.1 applied no templates.
    usage.is_raw = json.value("gradus_raw", json.contains("gradus_format") && !json.contains("gradus_version"));
    if (json.contains("gradus_window"))
      usage.window = detail::json_count(json.at("gradus_window"), "gradus_window", path);
    if (usage.window == 0 || !(usage.dtype.empty() || usage.dtype == "f32" || usage.dtype == "bf16"))
      detail::reject_file(path, "gradus_window must be positive, and gradus_dtype f32 or bf16");
    return usage;
  });
}

detail::Json ModelUsage::to_json() const {
  return {{"gradus_special_tokens", adds_special_tokens},
          {"gradus_window", window ? detail::Json(*window) : detail::Json()},
          {"gradus_dtype", dtype},
          {"gradus_raw", is_raw}};
}

void follow_special_tokens_of(const io::Path& folder, Flags& flags) {
  if (!ModelUsage::of(folder).adds_special_tokens) flags.apply({{"special-tokens", {"false"}}}, folder.string());
}

io::Path model_folder(const std::string& argument, bool is_whole) {
  require(!argument.empty(), "flags", "name a MODEL: a model folder, a run or a Hugging Face name; see --help");
  detail::require_whole_model(argument);
  const bool is_run = detail::is_run_folder(argument) &&
                      !std::filesystem::exists(io::Path(argument) / detail::kWeightsFile) &&
                      !std::filesystem::exists(io::Path(argument) / detail::kShardIndexFile);
  for (const io::Path& folder : {io::Path(argument), io::Path(argument) / "model"}) {
    if (std::filesystem::exists(folder / "config.json") && !(is_run && folder == argument))
      return with_notes(folder);
  }
  if (auto hub = hub_repository(argument, detail::kWeightsFile)) return with_notes(download_model(*hub, is_whole));
  detail::reject_file(argument,
                      "{}; a model is a folder with config.json and model.safetensors, or a Hugging Face name "
                      "such as openai-community/gpt2",
                      std::filesystem::exists(argument) ? "this is not a model" : "there is no such folder");
}

data::Tokenizer named_tokenizer(const std::string& argument) {
  if (argument == "bytes") return data::Tokenizer::bytes();
  if (auto hub = hub_repository(argument, "tokenizer.json")) {
    const io::Path path = hub->fetch("tokenizer.json");
    download_tokenizer_settings(*hub);
    hub->record_revision();
    return data::Tokenizer::load(path);
  }
  require(std::filesystem::exists(argument), "flags",
          "--tokenizer must be bytes, a tokenizer.json, a model, or bpe:N to learn one from text; got '{}'",
          argument);
  const bool is_run = std::filesystem::exists(io::Path(argument) / "model" / "tokenizer.json");
  return data::Tokenizer::load(is_run ? io::Path(argument) / "model" : io::Path(argument));
}

std::optional<data::Tokenizer> tokenizer_for(const io::Path& folder, const std::string& argument) {
  if (argument.empty() && !std::filesystem::exists(folder / "tokenizer.json")) return std::nullopt;
  data::Tokenizer tokenizer = argument.empty() ? data::Tokenizer::load(folder) : named_tokenizer(argument);
  // A model may have more ids than its tokenizer, as padding. Then the id that ends a text shows whether they
  // match.
  const io::Path path = folder / "config.json";
  const detail::Json json = detail::json_if_present(path), end = json.value("eos_token_id", detail::Json());
  const Index vocab = detail::ConfigReader(json, path).read().vocab;
  const bool ends_alike =
      !end.is_number_integer() || end >= vocab ||
      (is_published(json) ? end < tokenizer.size() : tokenizer.end_of_text() == end.get<Index>());
  require(tokenizer.size() == vocab || (tokenizer.size() < vocab && ends_alike), "read",
          "{} has {} ids, but the model in {} has {}; it needs the tokenizer that it was trained with",
          argument.empty() ? (folder / "tokenizer.json").string() : argument, tokenizer.size(), folder.string(),
          vocab);
  return tokenizer;
}

data::Tokenizer tokenizer_from_json(std::string_view text, const io::Path& origin, std::string_view config) {
  return data::Tokenizer::from_json(text, origin, config);
}

void require_same_tokens(const data::Tokenizer& tokenizer, const io::Path& other) {
  if (!std::filesystem::exists(other) || detail::MappedFile(other).bytes() == tokenizer.to_json()) return;
  require(
      tokenizer.has_tokens_of(data::Tokenizer::load(other)), "flags",
      "{} is not the tokenizer in use, so its ids would be misread; use one --tokenizer for the model and the data",
      other.string());
}

std::string dtype_for(const io::Path& folder, const std::string& flag) {
  return flag == "auto" && is_published(detail::json_if_present(folder / "config.json")) ? "f32" : flag;
}

std::vector<Index> stop_ids(const io::Path& folder, const data::Tokenizer& tokenizer) {
  return detail::DocumentMarks(tokenizer).stop_ids(detail::eos_token_ids(folder));
}

}  // namespace gradus::apps
