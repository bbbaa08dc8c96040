// parquet_rows FILE COLUMN writes the number of rows, and then each row's length and text; numbers are int64. A
// negative length introduces an error message.
//
// Arrow often comes with its own libstdc++, libcurl and zlib. In a program of its own, they cannot replace those of
// the apps, which also start sooner without them.

#include <parquet/api/reader.h>

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

namespace {

void send(const void* bytes, std::size_t size) {
  if (size > 0 && std::fwrite(bytes, 1, size, stdout) != size) std::_Exit(1);
}

void send(std::int64_t number) { send(&number, sizeof number); }

int text_column(const parquet::SchemaDescriptor& schema, const std::string& name) {
  std::string names;
  for (int index = 0; index < schema.num_columns(); ++index) {
    const parquet::ColumnDescriptor& column = *schema.Column(index);
    if (column.physical_type() != parquet::Type::BYTE_ARRAY || column.max_repetition_level() > 0) continue;
    if (column.path()->ToDotString() == name) return index;
    names += (names.empty() ? "" : ", ") + column.path()->ToDotString();
  }
  throw std::runtime_error("there is no column of text called '" + name +
                           "'; choose one with --text-field from: " + names.substr(0, 200));
}

/// A page at a time, so that a large row group takes no more memory than a small one.
void send_rows(const std::string& path, const std::string& name) {
  parquet::ReaderProperties properties;
  properties.enable_buffered_stream();
  properties.set_buffer_size(1 << 20);
  properties.set_page_checksum_verification(true);
  const auto file = parquet::ParquetFileReader::OpenFile(path, false, properties);
  const int index = text_column(*file->metadata()->schema(), name);
  if (file->metadata()->num_rows() < 0) throw std::runtime_error("the file is damaged: its row count is negative");
  send(file->metadata()->num_rows());
  std::int64_t row = 0;
  for (int group = 0; group < file->metadata()->num_row_groups(); ++group) {
    const auto column = std::static_pointer_cast<parquet::ByteArrayReader>(file->RowGroup(group)->Column(index));
    while (column->HasNext()) {
      std::int16_t level = 0;
      std::int64_t values = 0;
      parquet::ByteArray text;
      column->ReadBatch(1, &level, nullptr, &text, &values);
      ++row;
      if (values == 0) throw std::runtime_error("row " + std::to_string(row) + " has a null in '" + name + "'");
      send(text.len);
      send(text.ptr, text.len);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    send_rows(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    const std::string message = error.what();
    send(-std::ssize(message));
    send(message.data(), message.size());
    return 2;
  }
}
