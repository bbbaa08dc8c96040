#include "gradus/io/safetensors.hpp"

#include "support/files.hpp"

namespace gradus::testing {
namespace {

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  return bytes_of(std::vector<std::uint64_t>{header.size()}) + header + data;
}

std::string one_tensor(const char* dtype, const char* shape, const char* offsets) {
  return fmt::format(R"({{"x":{{"dtype":"{}","shape":{},"data_offsets":{}}}}})", dtype, shape, offsets);
}

auto small_network(Rng rng) {
  return nn::Sequential<float>(nn::Linear<float>(3, 5, rng), nn::ReLU{}, nn::Dropout<float>(0.5, rng),
                               nn::Linear<float>(5, 2, rng));
}

TEST_CASE("a file written by the format's rules is read, aligned or not") {
  const TempFolder folder;
  for (const char* padding : {"", " ", "  ", "   "}) {
    const auto bytes =
        safetensors_bytes(one_tensor("F32", "[2,2]", "[0,16]") + padding, bytes_of<float>({1, 2, 3, -4.5}));
    const io::Safetensors file(folder.write("a", bytes));
    CHECK(file.shape("x") == Shape{2, 2});
    CHECK_VALUES(file.read("x"), 1, 2, 3, -4.5);
    CHECK_VALUES(file.read<double>("x"), 1, 2, 3, -4.5);
    CHECK_VALUES(file.read<bf16>("x"), 1, 2, 3, -4.5);
    CHECK_FAILS(file.read<Index>("x"), "must be [2, 2] of I64; got [2, 2] of F32");
    CHECK_FAILS(file.read("y"), "no tensor called 'y'");
  }
}

TEST_CASE("half precision converts exactly, from the smallest number to infinity") {
  const TempFolder folder;
  const auto data = bytes_of<std::uint16_t>({0x3C00, 0xC100, 0x0001, 0x03FF, 0x7BFF, 0xFC00, 0x7E00});
  const Values read = values(
      io::Safetensors(folder.write("a", safetensors_bytes(one_tensor("F16", "[7]", "[0,14]"), data))).read("x"));
  CHECK(Values(read.begin(), read.end() - 1) == Values{1, -2.5, 0x1p-24, 1023 * 0x1p-24, 65504, -kInf});
  CHECK(std::isnan(read.back()));
}

TEST_CASE("tensors of every type, views, scalars and empty tensors survive a save") {
  const TempFolder folder;
  io::SafetensorsWriter writer;
  writer.add("flags", tensor<bool>({1, 0, 1}));
  writer.add("half", tensor<bf16>({0.5, -2, 8}));
  writer.add("view \"é\"", tensor({2, 3}, {1, 2, 3, 4, 5, 6}).transpose());
  writer.add("scalar", full<Index>({}, Index{1} << 40));
  writer.add("nothing", zeros<double>({0, 3}));
  CHECK_FAILS(writer.add("half", ones({1})), "taken");
  writer.save(folder / "a", {{"note", "line\nbreak"}});

  const io::Safetensors file(folder / "a");
  file.verify_checksum();
  CHECK_VALUES(file.read<bool>("flags"), 1, 0, 1);
  CHECK_VALUES(file.read<bf16>("half"), 0.5, -2, 8);
  CHECK_VALUES(file.read("view \"é\""), 1, 4, 2, 5, 3, 6);
  CHECK(file.read<Index>("scalar").item() == Index{1} << 40);
  CHECK(file.read<double>("nothing").shape() == Shape{0, 3});
  CHECK(file.metadata().at("note") == "line\nbreak");
}

TEST_CASE("a damaged file gives an error that names it and the cause") {
  const TempFolder folder;
  const std::string data(16, '\0'), good = safetensors_bytes(one_tensor("F32", "[4]", "[0,16]"), data);
  const std::vector<std::pair<std::string, const char*>> cases{
      {"", "truncated"},
      {good.substr(0, 20), "truncated"},
      {good.substr(0, good.size() - 1), "truncated"},
      {good + "x", "gap"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"},
      {"<!DOCTYPE html><html></html>", "not a safetensors file"},
      {safetensors_bytes(one_tensor("F32", "[4]", "[16,32]"), data), "ends at byte 32"},
      {safetensors_bytes(one_tensor("F32", "[4]", "[16,0]"), data), "has -16 bytes"},
      {safetensors_bytes(one_tensor("F32", "[5]", "[0,16]"), data), "has 16 bytes"},
      {safetensors_bytes(one_tensor("F32", "[-4]", "[0,16]"), data), "not negative"},
      {safetensors_bytes(one_tensor("F32", "[4294967296,4294967296]", "[0,0]"), ""), "impossible shape"},
      {safetensors_bytes(one_tensor("F8_E4M3", "[16]", "[0,16]"), data), "F8_E4M3"},
      {safetensors_bytes(R"({"x":{"dtype":"F32"}})", data), "shape"},
      {safetensors_bytes(R"({"x":)" + std::string(100000, '['), data), "64 levels"}};
  for (const auto& bad : cases) {
    CHECK_FAILS(io::Safetensors(folder.write("bad.safetensors", bad.first)), "bad.safetensors: ");
    CHECK_FAILS(io::Safetensors(folder / "bad.safetensors"), bad.second);
  }
}

TEST_CASE("the checksum notices any one changed bit of the tensors and the metadata") {
  const TempFolder folder;
  io::SafetensorsWriter writer;
  writer.add("x", arange<float>(11));
  writer.save(folder / "a", {{"step", "12"}});
  const std::string good = contents(folder / "a");
  for (std::size_t position = 0; position < good.size(); ++position) {
    std::string bad = good;
    bad[position] = static_cast<char>(bad[position] ^ 1 << position % 8);
    CHECK_FAILS(io::Safetensors(folder.write("b", bad)).verify_checksum(), "/b: ");
  }
}

TEST_CASE("a module and its optimiser continue from a save as if unbroken") {
  const TempFolder folder;
  Rng rng{1};
  const auto x = randn({4, 3}, rng);
  const auto step = [&](const auto& model, auto& optimizer) {
    sum(square(model(x))).backward();
    optimizer.step();
    optimizer.zero_grad();
  };
  const auto first = small_network(Rng{2}), second = small_network(Rng{2});
  auto first_optimizer = train::make_optimizer(first.parameters(), {}),
       second_optimizer = train::make_optimizer(second.parameters(), {});
  step(first, first_optimizer);
  io::save(first, folder / "model");
  io::save(first_optimizer, folder / "optimizer");
  io::load(second, folder / "model");
  io::load(second_optimizer, folder / "optimizer");
  step(first, first_optimizer);
  step(second, second_optimizer);
  for (const auto& parameter : first.parameters()) CHECK_SAME(second.parameter(parameter.name), parameter.value);
}

TEST_CASE("a load that does not fit changes nothing") {
  const TempFolder folder;
  Rng rng{1};
  io::save(nn::Sequential<float>(nn::Linear<float>(3, 5, rng), nn::Linear<float>(5, 2, rng)), folder / "a");
  const nn::Sequential<float> wider(nn::Linear<float>(3, 5, rng), nn::Linear<float>(5, 4, rng)),
      shorter(nn::Linear<float>(3, 5, rng));
  const Values before = values(wider.parameter("0.weight"));
  CHECK_FAILS(io::load(wider, folder / "a"), "'1.weight' must be [4, 5]");
  CHECK_SAME(wider.parameter("0.weight"), before);
  CHECK_FAILS(io::load(shorter, folder / "a"), "no place for the tensor '1.bias'");
}

TEST_CASE("a file that is not committed leaves the old one, and no trace") {
  const TempFolder folder;
  io::write_file(folder / "a", "old");
  io::AtomicFile(folder / "a").write("new");
  CHECK(contents(folder / "a") == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  CHECK_THROWS_AS(io::write_file(folder / "missing" / "a", ""), io::WriteError);
}

TEST_CASE("loading without strict takes the names that both sides have, and lists the rest") {
  const TempFolder folder;
  const nn::Linear<float> with_bias(2, 3, Rng{1}), plain(2, 3, Rng{2}, {.bias = false}), wide(4, 3, Rng{3});
  io::save(plain, folder / "plain");
  const Values bias = values(with_bias.bias);
  CHECK_FAILS(io::load(with_bias, folder / "plain"), "bias");
  CHECK(io::load(with_bias, folder / "plain", {.strict = false}).missing_keys == std::vector<std::string>{"bias"});
  CHECK_SAME(with_bias.weight, plain.weight);
  CHECK_SAME(with_bias.bias, bias);
  io::save(with_bias, folder / "both");
  CHECK(io::load(plain, folder / "both", {.strict = false}).unexpected_keys == std::vector<std::string>{"bias"});
  CHECK_FAILS(io::load(wide, folder / "both", {.strict = false}), "weight");
}

}  // namespace
}  // namespace gradus::testing
