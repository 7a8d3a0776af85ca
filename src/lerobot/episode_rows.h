#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "lerobot/episode.h"
#include "lerobot/finding.h"
#include "lerobot/metadata.h"
#include "lerobot/row_block.h"

namespace ommat {

// An episode without its cameras, from all of its rows. `where` names the file and the episode. Notes what is odd in
// `oddities`, unless that is null.
Episode make_episode(const RowBlock& rows, const Metadata& meta, std::size_t position, const std::string& where,
                     std::vector<Finding>* oddities);

}  // namespace ommat
