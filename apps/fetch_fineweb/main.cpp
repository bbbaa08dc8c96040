// Fetches FineWeb, already tokenized for GPT-2, into the Hugging Face cache, and links it into a folder.

#include "common/cli/program.hpp"
#include "common/hub/hub.hpp"
#include "gradus/io/ownership.hpp"

namespace {

using namespace gradus;
using apps::HubRepository;

constexpr Index kTrainShards = 103;

std::string train_shard(Index number) { return fmt::format("fineweb_train_{:06}.bin", number); }

/// Our links have the file's own name, and an absolute target in the repository's folder of a cache.
bool is_own_link(const HubRepository& hub, const io::Path& path) {
  return is_symlink(path) && hub.is_path_of(path.filename().string(), read_symlink(path));
}

bool is_foreign(const HubRepository& hub, const io::Path& path) {
  return exists(symlink_status(path)) && !is_own_link(hub, path);
}

void link_shards(const std::vector<std::string>& names, const io::Path& folder) {
  HubRepository fineweb(HubRepository::kDataSet, "kjj0/fineweb10B-gpt2");
  const auto require_free_names = [&] {
    for (const std::string& name : names) {
      if (is_foreign(fineweb, folder / name)) detail::refuse_to_replace(folder / name);
    }
  };
  require_free_names();
  std::vector<io::Path> cached;
  cached.reserve(names.size());
  for (const std::string& name : names) cached.push_back(fineweb.fetch_verified(name));
  fineweb.record_revision();

  require_free_names();  // The downloads may have taken hours.
  detail::create_folder(folder);
  for (std::size_t i = 0; i < names.size(); ++i) apps::replace_with_link(cached[i], folder / names[i]);
  for (Index number = std::ssize(names); number <= kTrainShards; ++number) {
    const io::Path surplus = folder / train_shard(number);
    if (is_own_link(fineweb, surplus)) std::filesystem::remove(surplus);
    if (is_foreign(fineweb, surplus))
      apps::note(
          fmt::format("{} is not a link that Gradus made, so it stays and will be trained on", surplus.string()));
  }
}

/// Training works without it, but shows no text.
void link_tokenizer(const io::Path& path) {
  try {
    HubRepository gpt2(HubRepository::kModel, "openai-community/gpt2");
    if (is_foreign(gpt2, path)) {
      apps::note(fmt::format("{} is not a link that Gradus made, so it stays; it must be GPT-2's", path.string()));
      return;
    }
    const io::Path cached = gpt2.fetch("tokenizer.json");
    gpt2.record_revision();
    if (!is_foreign(gpt2, path)) apps::replace_with_link(cached, path);
  } catch (const Error& error) {
    apps::note(fmt::format("Going on without GPT-2's tokenizer, so train with --vocab 50257: {}", error.reason()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  return apps::guarded("fetch_fineweb", [&] {
    apps::CommonFlags common;
    std::string out = "data/cache/fineweb";
    Index shards = 1;
    apps::Flags flags("fetch_fineweb", "Fetch FineWeb as GPT-2's tokens.",
                      "  fetch_fineweb --shards 8 --out fineweb");
    common.declare(flags);
    flags.add("shards", &shards, "Training files, each of 100M tokens and 200 MB").range(1, kTrainShards);
    flags.add("out", &out, "The folder to give to train_gpt --data");
    flags.parse(argc, argv);
    flags.note_unused({"threads", "seed", "device", "dtype", "tf32", "attention-kernel", "memory-limit"},
                      "on downloading");
    const io::Path folder = out;
    require(!out.empty() && (is_directory(folder) || !exists(symlink_status(folder))), "flags",
            "--out must name a folder; got '{}'", out);

    std::vector<std::string> names{"fineweb_val_000000.bin"};
    for (Index number = 1; number <= shards; ++number) names.push_back(train_shard(number));
    link_shards(names, folder);
    link_tokenizer(folder / "tokenizer.json");
    if (common.json) return apps::print_json({{"folder", out}, {"files", names}});
    apps::print(fmt::format("{} has {} of FineWeb's {} training files\n", out, shards, kTrainShards));
  });
}
