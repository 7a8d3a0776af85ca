#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/embedder.h"
#include "base/events.h"
#include "cascade/job_vectors.h"
#include "policy/classifier.h"

namespace ommat {

inline constexpr const char* kUnreadPromptNote = "an embedding model reads the choices, and not the prompt";

// Gives a picture the choice whose text is nearest to it.
LinearClassifier zero_shot_classifier(Embedder& embedder, const std::vector<std::string>& choices,
                                      const std::stop_token& stop);

// The same for a job's embeddings. It is kept in the job's journal, so the text tower runs once for a folder. There is
// none if it is not kept and `embedder` is empty.
std::optional<LinearClassifier> kept_zero_shot_classifier(Journal& journal, const JobVectors& vectors,
                                                          const std::vector<std::string>& choices,
                                                          const std::function<Embedder&()>& embedder,
                                                          const std::stop_token& stop);

// Nothing but the choices can be an embedding's answer, so their mass is 1.
ChoiceScores as_choice_scores(std::span<const float> probabilities);

// One answer about all the pictures and videos together.
ChoiceScores answer_zero_shot(Embedder& embedder, std::span<const Part> media, const std::vector<std::string>& choices,
                              const std::stop_token& stop);

}  // namespace ommat
