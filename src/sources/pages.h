#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "journal/item.h"

// Items that are pages of a document. Such an item is that of its file, with "/3" after its id and a mark after its
// location. A document's pages follow each other in a listing.
namespace ommat {

class Source;

// `files`, with an item for each chosen page in place of each document.
std::unique_ptr<Source> with_pages(std::unique_ptr<Source> files);

// From 1. Nothing for any other item, and for a document that could not be opened, whose one row gets the error.
std::optional<std::size_t> page_of(const JobItem& item);
// Of its document; 0 for an item that is no page, or that a table named.
std::size_t page_count_of(const JobItem& item);

// "report.pdf" for "report.pdf/3", and the id itself for an item that is no page.
std::string document_id_of(const JobItem& item);
// The same for all pages of a file.
std::string_view file_location_of(const JobItem& item);

void set_page(JobItem& file, std::size_t page, std::size_t count = 0);

// "report.pdf/3", taken apart.
struct PageName {
  std::string file;
  std::size_t page = 0;

  // Of an id, which the journal may have numbered as a repeat: "report.pdf/3#2".
  static std::optional<PageName> of_id(std::string_view id);
  // Of a table's cell, whose file must be named as a document.
  static std::optional<PageName> of_reference(std::string_view reference);
};

}  // namespace ommat
