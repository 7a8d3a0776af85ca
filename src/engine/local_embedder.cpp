#include "engine/local_embedder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <future>
#include <mutex>
#include <optional>

#include "admission/intake.h"
#include "engine/caption_tokenizer.h"
#include "engine/embedding_queue.h"
#include "media/picture/picture.h"
#include "models/siglip.h"

namespace ommat {
namespace {

// Each frame is from the middle of its own stretch, since a video's very first and last are often blank.
std::vector<std::int64_t> frames_to_embed(const Clip& clip, const FrameChoice& choice) {
  const double most = choice.max_frames.value_or(choice.fps ? kMaxVideoFrames : kDefaultEmbeddedFrames);
  const double wanted = choice.fps ? std::clamp(std::round(*choice.fps * clip.seconds), 1.0, most) : most;
  const std::int64_t count = std::min(static_cast<std::int64_t>(wanted), clip.frames);
  std::vector<std::int64_t> frames;
  frames.reserve(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) frames.push_back((2 * i + 1) * clip.frames / (2 * count));
  return frames;
}

template <typename Kind>
std::vector<const Kind*> all_as(std::span<const EmbeddingInput* const> batch) {
  std::vector<const Kind*> inputs;
  inputs.reserve(batch.size());
  for (const EmbeddingInput* input : batch) inputs.push_back(&std::get<Kind>(*input));
  return inputs;
}

class LocalEmbedder final : public Embedder {
 public:
  LocalEmbedder(const std::filesystem::path& folder, std::string name, Precision precision, int threads,
                FirstTower first, const std::stop_token& stop)
      : folder_(folder),
        name_(std::move(name)),
        precision_(precision),
        compute_(threads),
        model_(folder, precision, compute_),
        queue_(embedding_batch(threads), [this](auto batch) { return run_batch(batch); }) {
    if (first == FirstTower::vision) {
      model_.load_vision_tower(stop);
      return;
    }
    // A tokenizer of 256,000 tokens takes longer to read than the tower.
    std::future<void> tokenizer_read = std::async([this] { tokenizer(); });
    model_.load_text_tower(stop);
    tokenizer_read.get();
  }

  [[nodiscard]] std::string model_name() const override { return name_; }
  [[nodiscard]] std::size_t dimension() const override { return model_.shape().dimension; }
  [[nodiscard]] LogitScale logit_scale() const override { return model_.logit_scale(); }

  [[nodiscard]] std::size_t count_tokens(std::span<const Part> inputs) override {
    const Validated validated = validate(inputs);
    std::size_t tokens = validated.texts.size() * model_.shape().text_tokens;
    for (const Asset& asset : validated.assets) tokens += asset.frames.size() * model_.shape().patches;
    return tokens;
  }

  [[nodiscard]] std::vector<Embedding> embed(std::span<const Part> inputs, Lane lane,
                                             const std::stop_token& stop) override {
    const Validated validated = validate(inputs);
    std::vector<Embedding> texts = queue_.embed(validated.texts, stop);
    std::vector<Embedding> media = embed_media(validated.assets, lane, stop);
    auto next_text = texts.begin();
    auto next_media = media.begin();
    std::vector<Embedding> vectors;
    vectors.reserve(inputs.size());
    for (const Part& input : inputs) {
      vectors.push_back(std::move(std::holds_alternative<std::string>(input) ? *next_text++ : *next_media++));
    }
    return vectors;
  }

 private:
  struct Validated {
    std::vector<EmbeddingInput> texts;
    std::vector<Asset> assets;
  };

  Validated validate(std::span<const Part> inputs) {
    if (inputs.size() > kMaxEmbeddingInputs) {
      throw bad_input("{} inputs are over the limit of {} to embed at once; send fewer", inputs.size(),
                      kMaxEmbeddingInputs);
    }
    Validated validated;
    for (const Part& input : inputs) {
      if (const auto* text = std::get_if<std::string>(&input)) validated.texts.emplace_back(tokenizer().encode(*text));
      if (const auto* audio = std::get_if<Audio>(&input)) {
        throw bad_input("{}: an embedding model cannot hear; give a picture, a video or a text", audio->name);
      }
    }
    Request request{.messages = {{"user", {inputs.begin(), inputs.end()}}}};
    for (Part& part : request.messages.front().parts) {
      // A page gets one vector whatever a job's detail, and that size is still far more than the model sees.
      if (auto* picture = std::get_if<Picture>(&part)) picture->detail = Detail::low;
    }
    validated.assets = probe_media(request);
    const std::uint64_t pixels = pixels_in(model_.shape().picture);
    for (Asset& asset : validated.assets) {
      if (asset.kind == Asset::Kind::video)
        asset.frames = frames_to_embed(asset.clip, std::get<Video>(asset.part).frames);
      asset.working_bytes += resize_bytes(asset.clip.size, pixels);
      asset.kept_bytes = asset.frames.size() * pixels * Image::kChannels;
    }
    check_frame_count(validated.assets);
    check_plan(validated.assets);
    return validated;
  }

  std::vector<Embedding> embed_media(std::span<const Asset> assets, Lane lane, const std::stop_token& stop) {
    std::vector<std::size_t> starts = {0};
    std::uint64_t kept_bytes = 0;
    for (const Asset& asset : assets) {
      starts.push_back(starts.back() + asset.frames.size());
      kept_bytes += asset.kept_bytes;
    }
    Reservation kept;
    std::vector<EmbeddingInput> frames(starts.back());
    {
      Intake intake(assets, lane, stop);
      intake.run([&](std::size_t position, const Deadline& deadline) {
        const Siglip::Shape& shape = model_.shape();
        std::size_t next = starts[position];
        const auto fit = [&](Image frame) {
          frames.at(next++) = resize(std::move(frame), shape.picture, shape.filter);
        };
        decode(assets[position], fit, deadline);
        if (next != starts[position + 1]) {
          throw bad_input("{}: has fewer frames than its header says; save it again", assets[position].name);
        }
      });
      kept = intake.keep(kept_bytes);
    }
    const std::vector<Embedding> of_frames = queue_.embed(frames, stop);
    std::vector<Embedding> vectors;
    vectors.reserve(assets.size());
    for (std::size_t first = 0, end = 1; first < assets.size(); first = end++) {
      while (end < assets.size() && assets[end].continues_part) ++end;
      vectors.push_back(mean_embedding(std::span(of_frames).subspan(starts[first], starts[end] - starts[first])));
    }
    return vectors;
  }

  // SigLIP notices a photo's grain. With three times its pixels left to a side, some cosines fell under 0.995; with six
  // times, none under 0.997.
  void decode(const Asset& asset, const std::function<void(Image)>& on_frame, const Deadline& deadline) const {
    const auto* picture = std::get_if<Picture>(&asset.part);
    if (precision_ != Precision::fast || picture == nullptr || asset.kind != Asset::Kind::picture) {
      decode_frames(asset, on_frame, deadline);
      return;
    }
    deadline.check(asset.name);
    on_frame(decode_reduced_picture(*picture->file, asset.name, 6 * model_.shape().picture.width));
  }

  std::vector<Embedding> run_batch(std::span<const EmbeddingInput* const> batch) {
    const ConstMatrix rows = std::holds_alternative<Image>(*batch.front())
                                 ? model_.embed(all_as<Image>(batch))
                                 : model_.embed(all_as<std::vector<TokenId>>(batch));
    std::vector<Embedding> vectors;
    vectors.reserve(rows.rows);
    for (std::size_t row = 0; row < rows.rows; ++row) vectors.push_back(unit_vector({rows.row(row), rows.cols}));
    return vectors;
  }

  const CaptionTokenizer& tokenizer() {
    const std::scoped_lock lock(tokenizer_mutex_);
    if (!tokenizer_) tokenizer_.emplace(folder_, model_.shape().text_tokens, model_.shape().vocabulary);
    return *tokenizer_;
  }

  std::filesystem::path folder_;
  std::string name_;
  Precision precision_;
  Compute compute_;
  Siglip model_;
  EmbeddingQueue queue_;
  std::mutex tokenizer_mutex_;
  std::optional<CaptionTokenizer> tokenizer_;
};

}  // namespace

std::unique_ptr<Embedder> open_local_embedder(const std::filesystem::path& folder, std::string name,
                                              Precision precision, int threads, FirstTower first,
                                              const std::stop_token& stop) {
  return std::make_unique<LocalEmbedder>(folder, std::move(name), precision, threads, first, stop);
}

}  // namespace ommat
