#pragma once

// Writes scalars as TensorBoard's event files: records of the protocol buffer `Event`, each with its CRC-32C.

#include <bit>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "gradus/io/own_files.hpp"

namespace gradus::train {

/// One new file in a folder, which TensorBoard reads after the earlier ones.
class EventLog {
 public:
  /// TensorBoard forgets what earlier files hold from `first_step` on, since a resumed run does those steps again.
  EventLog(const io::Path& folder, Index first_step) : file_(create_in(folder)) {
    write(0, field(3, "brain.Event:2") + field(10, field(1, "Gradus")));  // file_version, source_metadata.writer
    write(first_step, field(7, "\x08\x01"));                              // session_log.status = START
  }

  void add(Index step, const std::vector<std::pair<std::string, double>>& values) const {
    std::string summary;
    for (const auto& [tag, value] : values)  // value {tag, simple_value}
      summary +=
          field(1, field(1, tag) + '\x15' + bytes_of(std::bit_cast<std::uint32_t>(static_cast<float>(value))));
    write(step, field(5, summary));
  }

 private:
  /// The names sort in the order of their making, even if the clock has been set back.
  static detail::File create_in(const io::Path& folder) {
    detail::create_folder(folder);
    const auto named = [&](Index number) {
      return folder / fmt::format("events.out.tfevents.{:010}.gradus", number);
    };
    auto number = static_cast<Index>(now());
    for (const io::Path& file : detail::entries_of(folder)) {
      const std::string name = file.filename().string();
      if (detail::is_numbered(name, "events.out.tfevents.", 10, ".gradus") && name.size() == 37)
        number = std::max<Index>(number, std::stoll(name.substr(20)) + 1);
    }
    return detail::File::for_writing(named(number), O_EXCL);
  }

  static double now() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  template <std::unsigned_integral Number>
  static std::string bytes_of(Number number) {
    std::string bytes;
    for (std::size_t i = 0; i < sizeof number; ++i) bytes += static_cast<char>(number >> 8 * i & 0xFF);
    return bytes;
  }

  static std::string varint(std::uint64_t number) {
    std::string bytes;
    for (; number >= 0x80; number >>= 7) bytes += static_cast<char>((number & 0x7F) | 0x80);
    return bytes + static_cast<char>(number);
  }

  /// A string or a message.
  static std::string field(std::uint64_t number, const std::string& bytes) {
    return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
  }

  static std::string with_masked_crc(const std::string& bytes) {
    std::uint32_t crc = 0xFFFFFFFF;
    for (const char byte : bytes) {
      crc ^= static_cast<unsigned char>(byte);
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78U;
    }
    return bytes + bytes_of(std::rotr(~crc, 15) + 0xA282EAD8U);
  }

  void write(Index step, const std::string& fields) const {
    const std::string event = '\x09' + bytes_of(std::bit_cast<std::uint64_t>(now())) + '\x10' +
                              varint(static_cast<std::uint64_t>(step)) + fields;  // wall_time, step
    file_.write(with_masked_crc(bytes_of(std::uint64_t{event.size()})) + with_masked_crc(event));
  }

  detail::File file_;
};

}  // namespace gradus::train
